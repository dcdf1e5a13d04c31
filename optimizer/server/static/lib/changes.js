// A run's verdict and the edits that it proposes, with the buttons that apply and undo them.

import { get, post, runPath } from "./api.js";
import { fill, h } from "./dom.js";
import { actionButton, paged, prose, section, tag } from "./parts.js";

const STATES = {
  proposed: ["not applied"],
  applied: ["applied", "good"],
  overtaken: ["edited since this run", "warn"],
};
const OUTCOMES = {
  applied: "Applied. SKILL.md has the new text.",
  already_applied: "The new text was there already.",
  undone: "Undone. SKILL.md has its earlier text.",
  already_undone: "The earlier text was there already.",
};

export async function changes(id) {
  const box = h("div");
  const draw = async (said = "") => {
    const { grounds, edits, can_undo } = await get(`${runPath(id)}/changes`);
    const problem = h("div");
    const act = (undo) => async () => {
      await draw(OUTCOMES[(await post(`${runPath(id)}/apply`, { undo })).status]);
      box.querySelector("[role=status]").focus();
    };
    const states = new Set(edits.map((edit) => edit.state));
    fill(
      box,
      grounds.length + edits.length > 0 &&
        section(
          edits.length ? "Proposed change" : "Result",
          grounds.map((line, place) => h("p", { class: place > 0 && "soft" }, prose(line))),
          paged(edits, 20, (some) => some.map(diff)),
          states.has("overtaken") &&
            h(
              "p",
              { class: "notice" },
              "The text was edited after this run, so it is left alone. Start a new run, or copy the new text.",
            ),
          problem,
          edits.length > 0 &&
            h(
              "p",
              { class: "actions" },
              states.has("proposed") &&
                !states.has("overtaken") &&
                actionButton("Apply", problem, act(false), "primary"),
              can_undo && actionButton("Undo", problem, act(true)),
              h("span", { role: "status", tabindex: -1 }, said),
            ),
        ),
    );
  };
  await draw();
  return box;
}

function diff({ file, part, pieces, after, state }) {
  return [
    h("h3", {}, `The ${part} in `, h("code", {}, file), " ", tag(...STATES[state])),
    h(
      "p",
      { class: "text diff" },
      pieces.map(([change, text]) => (change === "same" ? text : h(change, {}, text))),
    ),
    h("details", {}, h("summary", {}, "The new text alone"), h("p", { class: "text" }, after)),
  ];
}
