// Queries that are on offer for a skill's set: the drafts that a search saw fail, or the user's real requests.

import { get, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { actionButton, empty, field, link, notices, select, skillHeader } from "../lib/parts.js";
import { earlierTurn } from "../lib/query-list.js";

export const area = "skills";

const LABELS = [
  ["true", "Should load the skill"],
  ["false", "Should not load it"],
];
const REAL =
  "These come from your stored conversations. What you accept is written into the skill's folder, " +
  "and is sent to the models that you test on.";
const DRAFTED = "A failure on a drafted query is often a wrong label, so check each before it joins the set.";

export async function render(params) {
  const run = params.get("run");
  const { skill, is_allowed, cards, notices: said } = await get("/offers", { skill: params.get("path"), run });
  const { path } = skill;
  const header = skillHeader(skill, run ? null : "offers");
  const onward = [
    link("queries", { path }, "See the queries", "button"),
    link("start", { path, kind: "optimize" }, "Optimize", "button primary"),
  ];
  if (!is_allowed) {
    const how = "To review them here, start the server again in a terminal, as `serve --allow-usage`.";
    return [header, empty("Your conversations are not read", `They hold the requests that this skill missed. ${how}`)];
  }
  if (!cards.length) {
    return [header, notices(said), empty("Nothing to review", "No request is left that the set lacks.", onward)];
  }
  return [
    header,
    h("p", {}, run ? DRAFTED : REAL),
    notices(said),
    cards.map((each, place) => card(each, `${place + 1} of ${cards.length}`, { skill: path, run })),
    h("p", { class: "actions" }, onward),
  ];
}

function card({ offer, private_parts }, place, where) {
  const box = h("section", { "aria-label": `Request ${place}` });
  const [report, turnsBox, warnings] = [h("div"), h("div"), h("div")];
  const text = h("textarea", { class: "whole", oninput: () => draw() }, offer.text);
  const label = select(LABELS, String(offer.should_trigger), { "aria-label": "Label" });
  const withEarlier = h("input", { type: "checkbox", checked: offer.needs_earlier, onchange: () => draw() });
  let { earlier } = offer;
  const history = () => (withEarlier.checked ? earlier : []);

  function draw() {
    const kept = [text.value, ...history().map((turn) => turn.content)].join("\n");
    const found = private_parts.filter((part) => kept.includes(part.text));
    const lines = found.map((part) => h("p", { class: "text" }, `This looks like ${part.kind}: ${part.text}`));
    fill(turnsBox, history().map(earlierTurn));
    const hide = h("p", {}, h("button", { onclick: hideParts }, "Hide private parts"));
    fill(warnings, found.length > 0 && h("div", { class: "notice" }, lines, hide));
  }

  function hideParts() {
    const masked = (said) => private_parts.reduce((value, part) => value.replaceAll(part.text, part.stand_in), said);
    text.value = masked(text.value);
    earlier = earlier.map((turn) => ({ ...turn, content: masked(turn.content) }));
    draw();
    text.focus();
  }

  async function answer(accept) {
    const query = { text: text.value, history: history(), should_trigger: label.value === "true" };
    const { file } = await post("/offers", { ...where, id: offer.id, accept, ...query });
    const said = h("p", { tabindex: -1, role: "status" }, accept ? `Added to ${file}:` : "Dropped for good:");
    fill(box, said, h("p", { class: "text soft" }, query.text));
    said.focus();
  }

  draw();
  return fill(
    box,
    h("p", { class: "soft" }, `${place}. ${offer.explanation}`),
    earlier.length > 0 && h("label", {}, withEarlier, " Keep the turns before it"),
    turnsBox,
    field("Request", text),
    warnings,
    h(
      "p",
      { class: "actions" },
      label,
      actionButton("Accept", report, () => answer(true), "primary"),
      actionButton("Drop", report, () => answer(false)),
    ),
    report,
  );
}
