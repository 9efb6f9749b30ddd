"""Schemathesis finds no server error, and no response that breaks the OpenAPI document."""

import subprocess
from pathlib import Path
from typing import Any

import schemathesis

from onefold import Onefold, Server, eventually

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]


def test_responses_keep_to_the_document(onefold: Onefold, tmp_path: Path) -> None:
    with onefold.serve("--demo") as server:
        command = ["schemathesis", "run", server.url("/api/v1/openapi.json"), "--checks", ",".join(CHECKS)]
        command += ["--header", f"Authorization: {server.authorization}", "--no-color"]
        command += ["--exclude-path", "/api/v1/events"]  # Its answer never ends.
        command += ["--exclude-operation-id", "create_webhook"]  # The server would call the URLs that are made up.
        command += ["--seed", "1", "--generation-database", "none", "--max-examples", "5", "--max-time", "85"]
        subprocess.run(command, cwd=tmp_path, check=True, timeout=300)

        # Had a generated call locked the admin out, every later one would have passed as a documented refusal.
        assert server.get("/api/v1/entities/user?limit=1")["records"]


def test_successes_that_generated_calls_seldom_reach(demo: Server) -> None:
    """These need names and ids that exist."""
    headers = {"Authorization": demo.authorization}
    document = schemathesis.openapi.from_url(demo.url("/api/v1/openapi.json"), headers=headers)
    checks = [getattr(schemathesis.checks, name) for name in CHECKS]

    def call(method: str, path: str, **parts: Any) -> Any:
        case = document[f"/api/v1/{path}"][method].Case(**parts)
        response = case.call(headers=headers)
        assert response.status_code in (200, 201), response.text
        case.validate_response(response, checks=checks)
        return response.json()

    first = {"id": "1"}
    call("GET", "guides/{topic}", path_parameters={"topic": "store"})
    call("GET", "entities/track/{id}", path_parameters=first, query={"fields": "name", "expand": "album.artist"})
    call("GET", "entities/invoice/{id}", path_parameters=first, query={"expand": "lines"})

    order = {"customer_id": 1, "lines": [{"track_id": 1}]}
    step = {"action": "create", "entity": "artist", "data": {"name": "Newcomer"}}
    writes: list[tuple[str, str, dict[str, Any]]] = [
        ("POST", "operations/place_order", {"body": order}),
        ("POST", "changes", {"body": {"steps": [step]}}),
        ("POST", "entities/album", {"body": {"title": "Second", "artist_id": 1}}),
        ("PATCH", "entities/track/{id}", {"path_parameters": first, "body": {"unit_price": "1.29"}}),
        ("DELETE", "entities/invoice/{id}", {"path_parameters": first}),
        ("POST", "entities/invoice/{id}/restore", {"path_parameters": first}),
        ("POST", "entities/invoice/-/bulk-delete", {"body": {"ids": ["2"], "confirm": True}}),
    ]
    for method, path, parts in writes:
        call(method, path, query={"dry_run": "true"}, **parts)
        change = call(method, path, **parts)["_change_id"]
    call("POST", "changes/undo", body={"change_ids": [change], "confirm": True})

    call("POST", "upload-links", body={"entity": "attachment", "field": "file"})
    call("POST", "entities/artist/-/export-link", body={"format": "xlsx"})
    upload = {"body": b"name\nImported\n", "media_type": "application/octet-stream"}
    call("POST", "entities/artist/-/import", query={"dry_run": "true"}, **upload)
    call("POST", "entities/artist/-/import", **upload)
    file = call("POST", "files", query={"entity": "attachment", "field": "file", "name": "names.csv"}, **upload)
    [ticket] = demo.get("/api/v1/entities/ticket?limit=1")["records"]
    data = {"tenant_id": ticket["tenant_id"], "ticket_id": ticket["id"], "file": file["id"]}
    attachment = {"id": call("POST", "entities/attachment", body=data)["id"]}
    call("PUT", "entities/attachment/{id}/files/file", path_parameters=attachment, **upload)
    call("POST", "download-links", body={"entity": "attachment", "field": "file", **attachment})

    year = int(demo.get("/api/v1/entities/invoice/3")["invoice_date"][:4])
    run = {"run_id": call("POST", "operations/sales_report", body={"year": year})["run_id"]}
    eventually(lambda: call("GET", "runs/{run_id}", path_parameters=run)["status"] == "completed")
    call("GET", "runs")
    call("GET", "runs/{run_id}/result", path_parameters=run)
    call("GET", "runs/{run_id}/details", path_parameters=run)
    call("POST", "runs/{run_id}/cancel", path_parameters=run)
    [artifact] = call("GET", "runs/{run_id}/artifacts", path_parameters=run)["artifacts"]
    for link in ("false", "true"):
        which = run | {"artifact_id": artifact["id"]}
        call("GET", "runs/{run_id}/artifacts/{artifact_id}", path_parameters=which, query={"link": link})
