// Output review: one repeat of a case at a time, with its arms side by side. In blind mode the server withholds the arms.

import { address, get, put, runPath } from "../lib/api.js";
import { drawn, fill, h, isTyping, route } from "../lib/dom.js";
import { Feedback } from "../lib/feedback.js";
import { output } from "../lib/outputs.js";
import { actionButton, field, later, link, notices, select, shortcuts } from "../lib/parts.js";
import * as format from "../lib/format.js";

export const area = "runs";

const OPEN_FILES = 4;

export async function render(params, signal) {
  const id = params.get("id");
  const place = {
    case: Number(params.get("case") ?? 0),
    number: Number(params.get("number") ?? 1),
    blind: params.has("blind"),
  };
  const page = { id, place, path: runPath(id), feedback: new Feedback(id, signal) };
  page.route = (repeat, blind = place.blind) => route("review", { id, case: repeat.case, number: repeat.number, blind });
  page.element = h("div");
  let review = await get(`${page.path}/review`, place);
  const resumed = place.blind && !params.has("case") && review.choice && nextPair(page, review);
  if (resumed) {
    Object.assign(place, { case: resumed.case, number: resumed.number });
    review = await get(`${page.path}/review`, place);
  }
  if (!signal.aborted) history.replaceState(null, "", page.route(place));
  draw(page, review);
  document.addEventListener(
    "keydown",
    (event) => {
      const control = !isTyping(event) && page.element.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`);
      if (control) control.click();
    },
    { signal },
  );
  return page.element;
}

function draw(page, review) {
  const { feedback, place } = page;
  page.arms = { ...review.arm_names, tie: "A tie" };
  const hidden = review.panes.some((pane) => !pane.revealed);
  const next = place.blind && nextPair(page, review);
  fill(
    page.element,
    h("h1", {}, `Review ${review.skill}`),
    h(
      "p",
      { class: "soft" },
      `Iteration ${review.iteration} on ${format.clientLabel(review.client)} · `,
      link("run", { id: page.id }, "the run"),
    ),
    navigation(page, review),
    place.blind && h("p", { id: "progress", class: next ? "soft" : "banner", tabindex: -1 }, review.progress),
    notices(review.notices),
    h(
      "section",
      {},
      h("h2", {}, "Prompt"),
      drawn(review.drawn_prompt),
      review.inputs.length > 0 && h("p", { class: "soft" }, `Input files: ${review.inputs.join(", ")}`),
      Boolean(review.expected_output) && h("p", { class: "soft text" }, `Expected: ${review.expected_output}`),
    ),
    outcome(page, review),
    h(
      "div",
      { class: "panes" },
      review.panes.map((each) => pane(page, each)),
    ),
    review.previous &&
      h(
        "details",
        { class: "card" },
        h("summary", {}, `Previous iteration (${review.previous.iteration})`),
        !review.previous.same_case && h("p", { class: "notice" }, "The case has been edited since."),
        drawn(review.previous.feedback),
        pane(page, review.previous.pane, true),
      ),
    shortcuts({
      "← →": "move",
      ...(hidden ? { a: "A is better", b: "B is better", t: "tie" } : next && { n: "next pair" }),
    }),
    h(
      "div",
      { class: "dock" },
      feedback.problem,
      h(
        "div",
        { class: "actions" },
        hidden
          ? choiceButtons(page)
          : [feedback.status, next ? linkTo(page, next, "Next pair", "n", "button primary") : feedback.finish],
      ),
    ),
  );
}

/** Where the shown repeat stands among all of them. */
function position({ place }, { repeats }) {
  return repeats.findIndex((each) => each.case === place.case && each.number === place.number);
}

/** The first pair from here on that has no choice, or else one that was passed over. */
function nextPair(page, review) {
  return [...review.repeats.slice(position(page, review)), ...review.repeats].find((each) => !each.chosen);
}

function linkTo(page, repeat, text, key, kind = "button") {
  return repeat && h("a", { href: page.route(repeat), class: kind, "aria-keyshortcuts": key }, text);
}

function navigation(page, review) {
  const { place } = page;
  const { repeats } = review;
  const here = position(page, review);
  const isRepeated = repeats.some(({ number }) => number > 1);
  const options = repeats.map(({ name, number, chosen }, index) => {
    const title = isRepeated ? `${name}, repeat ${number}` : name;
    return [index, `${index + 1} of ${repeats.length}: ${title}${place.blind && chosen ? " ✓" : ""}`];
  });
  const go = (event) => (location.hash = page.route(repeats[event.target.value]));
  const onchange = () => (location.hash = page.route(place, !place.blind));
  const blind = h("input", { id: "blind", type: "checkbox", checked: place.blind, onchange });
  return h(
    "div",
    { class: "actions" },
    field("Case", select(options, here, { id: "case", onchange: go })),
    linkTo(page, repeats[here - 1], "← Previous", "ArrowLeft"),
    linkTo(page, repeats[here + 1], "Next →", "ArrowRight"),
    h("label", { class: "check" }, blind, "Blind"),
  );
}

function choiceButtons(page) {
  const choose = (side) => async () => {
    draw(page, await put(`${page.path}/choice`, { case: page.place.case, number: page.place.number, side }));
    page.element.querySelector(".banner").focus();
  };
  const choices = [
    ["A", "A is better", "a"],
    ["tie", "Tie", "t"],
    ["B", "B is better", "b"],
  ];
  return [
    h("span", { class: "soft grow" }, "Choose, to see the arms and grades"),
    choices.map(([side, text, key]) => {
      const button = actionButton(text, page.feedback.problem, choose(side), side === "tie" ? null : "primary");
      return Object.assign(button, { ariaKeyShortcuts: key });
    }),
  ];
}

function outcome({ arms }, { choice, judgement }) {
  return (
    Boolean(choice || judgement?.winner) &&
    h(
      "div",
      { class: "banner", tabindex: -1 },
      choice && h("p", {}, "Your blind choice, saved in choices.json: ", h("strong", {}, arms[choice])),
      judgement?.winner &&
        h(
          "details",
          {},
          h("summary", {}, `A model's blind choice: ${arms[judgement.winner]}`),
          judgement.reasons.map((reason) => h("p", { class: "text" }, reason)),
        ),
    )
  );
}

function pane(page, { side, failed, answer, files, revealed }, isPrevious = false) {
  const title = revealed ? `${side.length === 1 ? `${side}: ` : ""}${page.arms[revealed.arm]}` : `Output ${side}`;
  return h(
    "article",
    { class: isPrevious ? "pane" : "pane card", "aria-label": isPrevious ? "Previous" : title },
    h(
      "div",
      {},
      isPrevious ? h("h3", {}, "The first run with the skill") : h("h2", {}, title),
      revealed && h("p", { class: "soft" }, revealed.facts),
    ),
    h(
      "div",
      {},
      failed ? h("p", { class: "notice text" }, revealed?.error ?? "This session failed.") : output(answer, "Answer"),
      files.map((each, index) => file(page, side, each, index)),
    ),
    h("div", {}, revealed?.drawn_grades.children.length > 0 && [h("h3", {}, "Grades"), drawn(revealed.drawn_grades)]),
    h("div", {}, revealed && !isPrevious && page.feedback.box(revealed.run_id, revealed.feedback, "Feedback")),
  );
}

function file(page, side, { name, size, note }, index) {
  const where = { case: page.place.case, number: page.place.number, side, file: index };
  const path = `${page.path}/output`;
  const load = async () => output(await get(path, where), name, address(`${path}/page`, where));
  const details = h(
    "details",
    { class: "file", open: index < OPEN_FILES },
    h("summary", {}, h("code", {}, name), ` ${format.count(size, "byte")}`),
  );
  details.addEventListener(
    "toggle",
    () =>
      details.append(
        ...(note
          ? [h("p", { class: "soft" }, `Not kept: ${note}.`)]
          : [
              later("Loading…", load),
              h("a", { href: address(`${path}/download`, where), download: true }, "Download"),
            ]),
      ),
    { once: true },
  );
  return details;
}
