// A REST client typed by openapi-typescript: `node typed.ts URL TOKEN`. Prints what it saw, as JSON.
// The types are generated from spec/generated/openapi.json before it is compiled.

import createClient from "openapi-fetch";

import type { components, paths } from "../.generated/api.ts";

type DryRun = components["schemas"]["onefold.dry_run"];

const [baseUrl, token] = process.argv.slice(2);
const api = createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${token}` } });

/** The result of a write, which the types allow to be a problem or a dry run too. */
function written<T extends object>({ data, error }: { data?: T; error?: unknown }): Exclude<T, DryRun> {
  if (!data || "dry_run" in data) throw new Error(JSON.stringify(error ?? data));
  return data as Exclude<T, DryRun>;
}

const album = written(await api.POST("/api/v1/entities/album", { body: { title: "Typed", artist_id: 1 } }));
const id: number = album.album_id;

const params = { path: { id }, header: { "If-Match": `"${String(album.version)}"` } };
const updated = written(await api.PATCH("/api/v1/entities/album/{id}", { params, body: { title: "Retyped" } }));
const stale = await api.PATCH("/api/v1/entities/album/{id}", { params, body: { title: "Late" } });

const query = { filter: JSON.stringify({ title: "Retyped" }), fields: ["title", "artist.name"], count: true };
const page = (await api.GET("/api/v1/entities/album", { params: { query } })).data;

const order = { customer_id: 1, lines: [{ track_id: 1, quantity: 2 }, { track_id: 5 }] };
const invoice = written(await api.POST("/api/v1/operations/place_order", { body: order }));
const total: string | undefined = invoice.total;

// @ts-expect-error An album has no such field.
const misspelt = await api.POST("/api/v1/entities/album", { body: { titel: "Typed", artist_id: 1 } });
// @ts-expect-error A title is text.
const mistyped = await api.PATCH("/api/v1/entities/album/{id}", { params: { path: { id } }, body: { title: [] } });

console.log(
  JSON.stringify({
    updated: [updated.title, updated.version],
    stale: stale.error?.code,
    found: [page?.total, page?.records.map((record) => [record.album_id === id, record.artist?.name])],
    total,
    refused: [misspelt, mistyped].map(({ error }) => error?.errors.map((fault) => fault.field)),
  }),
);
