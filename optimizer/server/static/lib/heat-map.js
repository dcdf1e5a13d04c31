// The report's heat map, made easier to explore: arrow keys move between cells, and a cell opens beside the map.

import { fill, h } from "./dom.js";

const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/** `actionsFor(row, column)` gives what can be done about a cell, from the names of its row and its column. */
export function addControls(layout, actionsFor) {
  const hint = h("p", { class: "soft" }, "Choose a cell to read its queries. The arrow keys move between cells.");
  const detail = h("div", { class: "cell-queries", "aria-live": "polite" }, hint);
  layout.append(detail);
  const names = (scope) => [...layout.querySelectorAll(`th[scope=${scope}]`)].map((heading) => heading.textContent);
  const [rows, columns] = [names("row"), names("col")];
  const grid = [...layout.querySelectorAll(".heat tbody tr")].map((row) => [...row.querySelectorAll("button")]);
  const buttons = grid.flat();
  grid.forEach((row, y) =>
    row.forEach((button, x) => {
      const popover = layout.querySelector(`#${button.getAttribute("popovertarget")}`);
      const [title, ...queries] = popover ? [...popover.childNodes] : nothingIn(button);
      popover?.remove();
      button.removeAttribute("popovertarget");
      button.tabIndex = x + y === 0 ? 0 : -1;
      button.addEventListener("click", () => {
        for (const each of buttons) each.ariaPressed = String(each === button);
        fill(detail, title, actionsFor(rows[y], columns[x]), queries).scrollIntoView({ block: "nearest" });
      });
      button.addEventListener("focus", () => buttons.forEach((each) => (each.tabIndex = each === button ? 0 : -1)));
      button.addEventListener("keydown", (event) => {
        if (!MOVES[event.key]) return;
        event.preventDefault();
        grid[y + MOVES[event.key][0]]?.[x + MOVES[event.key][1]]?.focus();
      });
    }),
  );
}

function nothingIn(button) {
  return [h("h3", {}, button.title), h("p", { class: "soft" }, "No query went this way.")];
}
