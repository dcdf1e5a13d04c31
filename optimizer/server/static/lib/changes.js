// A run's verdict and the edits that it proposes, with the buttons that apply and undo them.

import { get, post, runPath } from "./api.js";
import { fill, h } from "./dom.js";
import { actionButton, notices, paged, prose, section, tag } from "./parts.js";

export const STATES = {
  proposed: ["not applied"],
  undone: ["undone"],
  applied: ["applied", "good"],
  overtaken: ["edited since this run", "warn"],
};

export async function changes(id) {
  const box = h("div");
  const draw = async (done = null) => {
    const { grounds, edits, can_undo, next_step, buttons } = await get(`${runPath(id)}/changes`);
    const problem = h("div");
    const act = (undo) => async () => {
      await draw(await post(`${runPath(id)}/apply`, { undo }));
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
          done && notices(done.notices),
          edits.length > 0 &&
            h(
              "p",
              { class: "actions" },
              states.has("proposed") &&
                !states.has("overtaken") &&
                actionButton("Apply", problem, act(false), "primary"),
              can_undo && actionButton("Undo", problem, act(true)),
              h("span", { role: "status", tabindex: -1 }, done?.outcome),
            ),
        ),
      Boolean(next_step) &&
        h(
          "section",
          { class: "next" },
          h("p", { class: "text" }, h("strong", {}, "Next: "), prose(next_step)),
          buttons.length > 0 &&
            h(
              "p",
              { class: "actions" },
              buttons.map(({ text, address }) => h("a", { class: "button", href: address }, text)),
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
