// One skill: its description, problems, latest scores, lint findings, history and runs.

import { get, post } from "../lib/api.js";
import { drawn, h } from "../lib/dom.js";
import { actionButton, later, link, notices, prose, section, skillHeader, tag } from "../lib/parts.js";
import { runList } from "../lib/run-list.js";
import { latestScores, problemLine } from "../lib/scores.js";

export const area = "skills";

export async function render(params) {
  const detail = await get("/skill", { path: params.get("path") });
  const { skill, latest, findings, history } = detail;
  const { path } = skill;
  // The others lead to this page, whose Lint section has them.
  const problems = detail.problems.filter(({ action }) => action.page !== "skill");
  const start = (kind, text, look) =>
    !problems.some(({ action }) => action.params.kind === kind) && link("start", { path, kind }, text, look);
  return [
    skillHeader(skill, "skill"),
    findings.length > 0 && lint(path, findings),
    problems.length > 0 &&
      section(
        "What to do next",
        problems.map((problem) => problemLine(problem)),
      ),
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
        h("p", { class: "actions" }, start("eval", "Measure", "button"), start("optimize", "Optimize", "button primary")),
      ),
    ),
    section(
      "History",
      notices(detail.notices),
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

function lint(path, findings) {
  const problem = h("div");
  const fix = async () => {
    await post("/skill/fix", { skill: path });
    window.dispatchEvent(new Event("hashchange"));
  };
  return section(
    "Lint",
    h("ul", { class: "plain" }, findings.map(finding)),
    problem,
    findings.some(({ fixable }) => fixable) &&
      h("p", { class: "actions" }, actionButton("Fix SKILL.md", problem, fix)),
  );
}

function finding({ severity, rule, line, message, fix, fixable }) {
  return h(
    "li",
    {},
    h("p", {}, tag(severity, severity === "error" ? "bad" : "warn"), " ", prose(message)),
    h(
      "p",
      { class: "soft" },
      prose(`${fix}${fixable ? " The button below does that." : ""} Line ${line}, rule \`${rule}\`.`),
    ),
  );
}
