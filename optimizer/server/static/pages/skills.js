// Every skill under the served folder, in the order of `status`: the one in most need first.

import { get } from "../lib/api.js";
import { fill, h, route } from "../lib/dom.js";
import { empty, later, link, notices, paged, prose, section, select, tag } from "../lib/parts.js";
import { findingCounts, latestScores, problemLine } from "../lib/scores.js";
import * as format from "../lib/format.js";

export const area = "skills";

/** Ranking hundreds of skills takes seconds, so a return to the page shows the last list while the new one loads. */
let last = null;
const chosen = new Set();

export async function render(params, signal) {
  const isReturn = last !== null;
  last ??= await get("/skills");
  const box = h("div", {}, content(last, params));
  const refresh = async () => {
    const found = await get("/skills");
    if (signal.aborted || JSON.stringify(found) === JSON.stringify(last)) return;
    last = found;
    const wasSearching = document.activeElement.type === "search";
    fill(box, content(found, new URLSearchParams(location.hash.split("?")[1])));
    if (wasSearching) box.querySelector("[type=search]")?.focus();
  };
  return [h("div", { class: "titled" }, h("h1", {}, "Skills"), isReturn && later("Checking for changes…", refresh)), box];
}

function content(found, params) {
  const { root, skills, unusable } = found;
  return [
    h("p", { class: "soft" }, `${format.count(skills.length, "skill")} in `, h("code", {}, root)),
    unusable.length > 0 && cannotBeOpened(unusable),
    skills.length
      ? list(found, params)
      : empty(
          "No skills here",
          "A skill is a folder with a `SKILL.md`. Add one and reload, " +
            "or serve the folder that holds yours: `optimize-description serve FOLDER`.",
        ),
    notices(found.notices),
  ];
}

function cannotBeOpened(unusable) {
  const item = ({ path, message }) => h("li", {}, h("code", {}, path), h("p", { class: "soft" }, prose(message)));
  return section(
    "Cannot be opened",
    paged(unusable, 3, (some) => h("ul", { class: "plain" }, some.map(item))),
  );
}

/** Each filter's title and test, by its name in the address. */
function filtersFor(kinds) {
  const having = (code) => (row) => row.problems.some((problem) => problem.code === code);
  return new Map([
    ["all", ["All skills", () => true]],
    ...Object.entries(kinds).map(([code, [title]]) => [code, [title, having(code)]]),
    ["stale", ["Score is out of date", (row) => row.latest.some((score) => score.outdated)]],
    ["lint", ["Lint findings", (row) => row.findings.length > 0]],
    ["fine", ["Nothing to fix", (row) => row.problems.length === 0]],
  ]);
}

/** The rows that have every word. Matches of the name come first, and each group stays in the order of need. */
function search(rows, text) {
  const words = text.toLowerCase().split(/[\s-]+/).filter(Boolean);
  const hasAll = (where) => words.every((word) => where.toLowerCase().includes(word));
  const closeness = ({ skill: { name, path, description } }) =>
    [name.toLowerCase() === words.join("-"), hasAll(name), hasAll(`${name} ${path} ${description}`)].indexOf(true);
  return [0, 1, 2].flatMap((group) => rows.filter((row) => closeness(row) === group));
}

function list({ skills, kinds }, params) {
  const filters = filtersFor(kinds);
  const options = [...filters].flatMap(([name, [title, test]]) => {
    const size = skills.filter(test).length;
    return size > 0 ? [[name, `${title} (${size})`]] : [];
  });
  const filter = select(options, params.get("show"), { "aria-label": "Show" });
  const find = h("input", { type: "search", class: "grow", placeholder: "Find a skill", "aria-label": "Find a skill" });
  find.value = params.get("find") ?? "";
  const [box, dock] = [h("section"), h("div", { class: "dock" })];
  let shown = [];

  const drawDock = () => {
    const path = [...chosen].filter((each) => skills.some(({ skill }) => skill.path === each));
    const hidden = path.length - shown.filter(({ skill }) => chosen.has(skill.path)).length;
    const said = `${format.count(path.length, "skill")} chosen${hidden ? `, ${hidden} of them not shown` : ""}`;
    dock.hidden = path.length === 0;
    fill(
      dock,
      h(
        "p",
        { class: "actions" },
        h("span", { class: "grow", role: "status" }, said),
        h("button", { class: "quiet", onclick: () => (chosen.clear(), draw()) }, "Clear"),
        link("start", { path, kind: "eval" }, "Measure these", "button"),
        link("start", { path, kind: "optimize" }, "Optimize these", "button primary"),
      ),
    );
  };
  const choose = (path) => (chosen.delete(path) || chosen.add(path), drawDock());
  const chooseAll = () => (shown.forEach(({ skill }) => chosen.add(skill.path)), draw());
  const draw = () => {
    shown = search(skills.filter(filters.get(filter.value)[1]), find.value);
    const items = (some) => some.map((row) => item(row, kinds, chosen.has(row.skill.path), choose));
    fill(
      box,
      shown.length
        ? paged(shown, 50, (some) => h("ul", { class: "plain skills" }, items(some)))
        : h("p", { class: "soft" }, "No skill matches."),
    );
    drawDock();
  };
  const oninput = () => {
    // The address keeps the search and the filter, so that Back returns to the same list.
    const show = filter.value !== "all" && filter.value;
    history.replaceState(null, "", route("", { find: find.value || null, show }));
    draw();
  };
  draw();
  return [
    skills.length > 1 &&
      h("p", { class: "actions", oninput }, find, filter, h("button", { onclick: chooseAll }, "Choose all that match")),
    box,
    dock,
  ];
}

function item({ skill, latest, findings, problems, queries, manual_only }, kinds, checked, choose) {
  const { name, path } = skill;
  const box = h("input", { type: "checkbox", "aria-label": `Choose ${name}`, checked, onchange: () => choose(path) });
  return h(
    "li",
    {},
    h(
      "div",
      {},
      h("h2", {}, box, " ", link("skill", { path }, name), findingCounts(findings)),
      h(
        "p",
        { class: "soft" },
        manual_only ? "Only loaded by hand" : format.queries(queries),
        path !== name && [" · ", h("code", {}, path)],
      ),
      h("p", { class: "soft clamp" }, skill.description),
    ),
    h("div", {}, latestScores(latest)),
    problems.map((problem) => problemLine(problem, tag(...kinds[problem.code]))),
  );
}
