// One skill: its description, latest scores, lint findings, history and runs.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { later, link, notices, paged, prose, section, skillHeader, table, tag } from "../lib/parts.js";
import { runList } from "../lib/run-list.js";
import { latestScores } from "../lib/scores.js";
import * as words from "../lib/words.js";

export const area = "skills";

const LINES = { queries: { recall: "Recall", precision: "Precision" }, cases: { pass_rate: "Pass rate" } };

export async function render(params) {
  const { skill, latest, findings, series, run_ids, notices: said } = await get("/skill", { path: params.get("path") });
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
      series.length
        ? series.toReversed().map((each) => history(each, run_ids))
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

function history({ measures, size, points }, runIds) {
  const lines = LINES[measures];
  const row = (point) => [
    link("run", { id: runIds[point.run_dir] }, h("time", {}, words.moment(point.created))),
    ...Object.keys(lines).map((name) => h("span", { class: "number" }, words.percent(point[name]))),
    [point.changes.join(", "), point.unknown > 0 && [" ", tag(`${point.unknown} unknown`, "warn")]],
  ];
  const subject = measures === "queries" ? words.queries(size) : words.count(size, "output case");
  return [
    h("h3", {}, `${subject}, on ${words.clientLabel(points.at(-1).client)}`),
    points.length > 1 && chart(points, lines),
    paged(points.toReversed(), 8, (some) => table(["Run", ...Object.values(lines), "What changed"], some.map(row))),
  ];
}

/** The table below it holds the same figures, so a screen reader is spared it. */
function chart(points, lines) {
  const x = (place) => `${(100 * place) / (points.length - 1)}%`;
  const y = (value) => 100 - 90 * value;
  const grid = [0, 0.5, 1].map((value) => [
    h("svg:line", { class: "grid", x1: 0, x2: "100%", y1: y(value), y2: y(value) }),
    h("svg:text", { class: "soft", x: -48, y: y(value) + 4 }, words.percent(value)),
  ]);
  const line = (name, index) =>
    h(
      "svg:g",
      { class: `line-${index}` },
      points.map((point, place) => {
        const [value, before] = [point[name], points[place - 1]?.[name] ?? null];
        return (
          value !== null && [
            before !== null && h("svg:line", { x1: x(place - 1), y1: y(before), x2: x(place), y2: y(value) }),
            h("svg:circle", { cx: x(place), cy: y(value), r: 4.5 - 2 * index }),
          ]
        );
      }),
    );
  return h(
    "div",
    { "aria-hidden": "true" },
    h("svg:svg", { class: "trend" }, grid, Object.keys(lines).map(line)),
    h(
      "p",
      { class: "legend" },
      Object.values(lines).map((text, index) => h("span", { class: `line-${index}` }, `● ${text}`)),
    ),
  );
}
