// Every run under the served folder, newest first.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { empty, link } from "../lib/parts.js";
import { runList } from "../lib/run-list.js";
import { isActive } from "../lib/watching.js";

export const area = "runs";

export async function render(_, signal) {
  const box = h("div");
  let shown = null;
  const draw = async () => {
    const { runs } = await get("/runs");
    const state = runs.map(({ id, status, change }) => id + status + change).join();
    // Drawing an unchanged list again would take the keyboard's place in it away.
    if (state !== shown) {
      fill(
        box,
        runs.length
          ? h("section", {}, runList(runs))
          : empty(
              "No runs yet",
              "Runs from this app, from other programs and from the command line all appear here.",
              link("", {}, "Choose a skill to measure", "button primary"),
            ),
      );
    }
    shown = state;
    if (runs.some(isActive)) drawLater();
  };
  const drawLater = () => setTimeout(() => signal.aborted || draw().catch(drawLater), 2000);
  await draw();
  const start = link("start", { kind: "eval" }, "Start a run", "button");
  return [h("div", { class: "actions" }, h("h1", { class: "grow" }, "Runs"), start), box];
}
