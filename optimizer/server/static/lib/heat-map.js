// One client's routing, as a grid of expected skills by loaded ones. A cell opens its queries.

import { fill, h } from "./dom.js";
import { paged, tag } from "./parts.js";
import * as words from "./words.js";

const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

export function heatMap({ columns, rows }, isEstimate) {
  const detail = h(
    "div",
    { class: "cell-queries", "aria-live": "polite" },
    h("p", { class: "soft" }, "Choose a cell to read its queries. The arrow keys move between cells."),
  );
  const open = (cell, chosen) => {
    for (const button of grid.flat()) button.ariaPressed = String(button === chosen);
    fill(detail, cellQueries(cell, isEstimate)).scrollIntoView({ block: "nearest" });
  };
  const grid = Object.values(rows).map((cells, row) =>
    cells.map((cell, column) => {
      const button = cellButton(cell);
      button.addEventListener("click", () => open(cell, button));
      button.addEventListener("focus", () => grid.flat().forEach((each) => (each.tabIndex = each === button ? 0 : -1)));
      button.addEventListener("keydown", (event) => {
        if (!MOVES[event.key]) return;
        event.preventDefault();
        grid[row + MOVES[event.key][0]]?.[column + MOVES[event.key][1]]?.focus();
      });
      return button;
    }),
  );
  grid[0][0].tabIndex = 0;
  const heading = (name, scope) => h("th", { scope, title: name }, h("span", {}, name));
  const table = h(
    "table",
    { class: "heat" },
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        h("td", { class: "soft" }, "Loaded →", h("br"), "Expected ↓"),
        columns.map((name) => heading(name, "col")),
      ),
    ),
    h(
      "tbody",
      {},
      Object.keys(rows).map((name, row) =>
        h(
          "tr",
          {},
          heading(name, "row"),
          grid[row].map((button) => h("td", {}, button)),
        ),
      ),
    ),
  );
  return h("div", { class: "heat-layout" }, h("div", { class: "scroll" }, table), detail);
}

function cellButton({ row, column, queries, share }) {
  const button = h(
    "button",
    {
      tabindex: -1,
      class: queries.length === 0 ? "zero" : row === column ? "right" : "wrong",
      "aria-pressed": "false",
      "aria-label": `Expected ${row}, loaded ${column}: ${words.queries(queries.length)}`,
    },
    queries.length || "",
  );
  button.style.setProperty("--share", share);
  return button;
}

function cellQueries({ row, column, queries }, isEstimate) {
  const outcome = (loads, trials) =>
    isEstimate
      ? `By the offline estimate, ${Object.keys(loads).join(" and ") || "no skill"} would load`
      : Object.entries(loads)
          .map(([name, times]) => `${name} loaded in ${times} of ${trials}`)
          .join("; ") || `No skill loaded in ${words.count(trials, "trial")}`;
  const item = ({ query, loads, trials, unreviewed }) =>
    h(
      "li",
      {},
      h("p", { class: "text" }, query, " ", unreviewed && tag("unreviewed", "warn")),
      h("p", { class: "soft" }, outcome(loads, trials)),
    );
  return [
    h("h3", {}, `Expected ${row}, loaded ${column}`),
    queries.length
      ? paged(queries, 10, (some) => h("ul", { class: "plain" }, some.map(item)))
      : h("p", { class: "soft" }, "No query went this way."),
  ];
}
