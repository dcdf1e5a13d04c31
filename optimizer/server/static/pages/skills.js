// Every skill under the served folder.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { empty, link, paged, prose, section } from "../lib/parts.js";
import { findingCounts, latestScores } from "../lib/scores.js";
import * as format from "../lib/format.js";

export const area = "skills";

export async function render() {
  const { root, skills, unusable } = await get("/skills");
  return [
    h("h1", {}, "Skills"),
    h("p", { class: "soft" }, `${format.count(skills.length, "skill")} in `, h("code", {}, root)),
    skills.length
      ? list(skills)
      : empty(
          "No skills here",
          "A skill is a folder with a `SKILL.md`. Add one and reload, " +
            "or serve the folder that holds yours: `optimize-description serve FOLDER`.",
        ),
    unusable.length > 0 &&
      section(
        "Cannot be opened",
        paged(unusable, 10, (some) =>
          h(
            "ul",
            { class: "plain" },
            some.map(({ path, message }) =>
              h("li", {}, h("code", {}, path), h("p", { class: "soft" }, prose(message))),
            ),
          ),
        ),
      ),
  ];
}

function list(skills) {
  const box = h("section");
  const draw = (wanted) => {
    const found = skills.filter(({ skill }) =>
      `${skill.name} ${skill.path} ${skill.description}`.toLowerCase().includes(wanted),
    );
    fill(
      box,
      found.length
        ? paged(found, 50, (some) => h("ul", { class: "plain skills" }, some.map(item)))
        : h("p", { class: "soft" }, "No skill matches."),
    );
  };
  draw("");
  const oninput = (event) => draw(event.target.value.trim().toLowerCase());
  return [
    skills.length > 5 &&
      h("input", { type: "search", placeholder: "Find a skill", "aria-label": "Find a skill", oninput }),
    box,
  ];
}

function item({ skill, latest, findings }) {
  return h(
    "li",
    {},
    h(
      "div",
      {},
      h("h2", {}, link("skill", { path: skill.path }, skill.name), findingCounts(findings)),
      skill.path !== skill.name && h("p", { class: "soft" }, h("code", {}, skill.path)),
      h("p", { class: "soft clamp" }, skill.description),
    ),
    h("div", {}, latestScores(latest)),
  );
}
