// One skill: its description, latest scores, lint findings, history and runs.

import { get } from "../lib/api.js";
import { drawn, h } from "../lib/dom.js";
import { later, link, notices, prose, section, skillHeader, tag } from "../lib/parts.js";
import { runList } from "../lib/run-list.js";
import { latestScores } from "../lib/scores.js";

export const area = "skills";

export async function render(params) {
  const { skill, latest, findings, history, notices: said } = await get("/skill", { path: params.get("path") });
  const { path } = skill;
  return [
    skillHeader(skill, "skill"),
    h(
      "div",
      { class: "columns" },
      section(
        "Description",
        h("p", { class: "text" }, skill.description),
        h("p", {}, link("try", { path }, "Try an edit")),
      ),
      section(
        "Latest scores",
        latestScores(latest),
        h(
          "p",
          { class: "actions" },
          link("start", { path, kind: "eval" }, "Measure", "button"),
          link("start", { path, kind: "optimize" }, "Optimize", "button primary"),
        ),
      ),
    ),
    section(
      "Lint",
      findings.length ? h("ul", { class: "plain" }, findings.map(finding)) : h("p", { class: "soft" }, "No findings."),
    ),
    section(
      "History",
      notices(said),
      history
        ? h("div", { class: "history" }, drawn(history))
        : h(
            "p",
            { class: "soft" },
            "Nothing yet. Each finished run adds a point, whether it began here or on the command line.",
          ),
    ),
    later("", async () => {
      const { runs } = await get("/runs", { skill: path });
      return runs.length > 0 && section("Runs", runList(runs));
    }),
  ];
}

function finding({ severity, rule, line, message, fix, fixable }) {
  return h(
    "li",
    {},
    h("p", {}, tag(severity, severity === "error" ? "bad" : "warn"), " ", prose(message)),
    h(
      "p",
      { class: "soft" },
      prose(`${fix}${fixable ? " `lint --fix` does that." : ""} Line ${line}, rule \`${rule}\`.`),
    ),
  );
}
