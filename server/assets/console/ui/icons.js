// The console's icons: strokes on a grid of 16 by 16.

import { svg } from "./dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5z";
const PATHS = {
  activity: "M1.5 8h3l2-5 3 10 2-5h3",
  alert: `${RING}M8 5v3.5M8 11v.01`,
  assistant: "M7 2.5 8.4 6.6 12.5 8 8.4 9.4 7 13.5 5.6 9.4 1.5 8l4.1-1.4zM13 1.5v3M11.5 3h3",
  bin: "M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.6 9h6.8l.6-9",
  chart: "M2 2v12h12M5.5 11V8M8.75 11V4.5M12 11V6.5",
  check: "m3 8.5 3.25 3.25L13 4.5",
  close: "m4 4 8 8M12 4l-8 8",
  columns: "M2 3h12v10H2zM6 3v10M10 3v10",
  copy: "M5.5 5.5h8v8h-8zM10.5 3V2.5h-8v8H3",
  down: "M8 3v10M4.5 9.5 8 13l3.5-3.5",
  download: "M8 2v8M4.75 7 8 10.25 11.25 7M2.5 13.5h11",
  edit: "m2.5 13.5.75-3.25 7.75-7.75 2.5 2.5-7.75 7.75z",
  file: "M3.5 1.75H9l3.5 3.5v9h-9zM9 1.75v3.5h3.5",
  filter: "M2 4h12M4.5 8h7M6.75 12h2.5",
  home: "M2.5 7 8 2.25 13.5 7v6.5h-3.75v-4h-3.5v4H2.5z",
  inbox: "M2 9l1.75-6h8.5L14 9v4H2zM2 9h3.5l1 1.75h3l1-1.75H14",
  key: "M5 8a2.75 2.75 0 1 0 0 5.5A2.75 2.75 0 0 0 5 8zM7 8.75 13 2.75M11 4.75l2 2",
  left: "M10 3.5 5.5 8l4.5 4.5",
  menu: "M2.5 4h11M2.5 8h11M2.5 12h11",
  more: "M3 7.5v1M8 7.5v1M13 7.5v1",
  operation: "M9 1.5 3 9h4.5L7 14.5 13 7H8.5z",
  people: "M6 2.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5zM1.5 14c0-5 9-5 9 0M11 3c2 .5 2 3.5 0 4M12.5 10q2 1 2 4",
  person: "M8 2.25a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5zM3 13.75c0-5.5 10-5.5 10 0",
  plug: "M6 1.5v3M10 1.5v3M4 4.5h8v3a4 4 0 0 1-8 0zM8 11.5v3",
  plus: "M8 3v10M3 8h10",
  right: "M6 3.5 10.5 8 6 12.5",
  run: `${RING}M6.75 5.5v5L10.5 8z`,
  search: "M7 2.25a4.75 4.75 0 1 0 0 9.5 4.75 4.75 0 0 0 0-9.5zM10.5 10.5 14 14",
  table: "M2 3h12v10H2zM2 6.5h12M6 6.5V13",
  tenant: "M3 14V2h7v12M10 6h3v8M1.5 14h13M5.5 5h2M5.5 8h2",
  tools: "M5 4.5 1.5 8 5 11.5M11 4.5 14.5 8 11 11.5M9.25 3l-2.5 10",
  undo: "M5.5 3 2.5 6l3 3M2.5 6h7.25a3.5 3.5 0 0 1 0 7H7",
  up: "M8 13V3M4.5 6.5 8 3l3.5 3.5",
  upload: "M8 10.25v-8M4.75 5.25 8 2l3.25 3.25M2.5 13.5h11",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
