// A catalog run, by default the newest: where its queries went, which descriptions compete, and what to do about it.

import { get, put, runPath } from "../lib/api.js";
import { debounced, drawn, fill, h, route, withQuery } from "../lib/dom.js";
import { addControls } from "../lib/heat-map.js";
import { actionButton, empty, failure, link, notices, section, select } from "../lib/parts.js";
import { runFacts, runTitle } from "../lib/run-list.js";

export const area = "catalog";

export async function render(params) {
  const runs = (await get("/runs", { kind: "catalog" })).runs.filter((run) => run.run_dir);
  const id = params.get("id") ?? runs[0]?.id;
  if (!id) {
    return [
      h("h1", {}, "Catalog"),
      empty(
        "No catalog run yet",
        "Skills compete for the same requests. The screen finds likely pairs for free, " +
          "and a routing run shows which skill takes which query.",
        link("start", { kind: "screen" }, "Screen the skills", "button primary"),
        link("start", { kind: "catalog" }, "Run their queries", "button"),
      ),
    ];
  }
  const path = `${runPath(id)}/catalog`;
  const [catalog, shown] = await Promise.all([get(`${path}/skills`), get(`${path}/findings`)]);
  const routing = { kind: "catalog", ...catalog.same_settings };
  const again = { ...routing, ...catalog.same_pairs, kind: catalog.has_routing ? "catalog" : "screen" };
  const find = async () => {
    const wanted = search.value;
    const isCurrent = () => wanted === search.value;
    await get(`${path}/findings`, { find: wanted }).then(
      (found) => isCurrent() && draw(page, found),
      (error) => isCurrent() && fill(page.findings, failure(error)),
    );
  };
  const search = h("input", {
    type: "search",
    class: "grow",
    placeholder: "Find a skill",
    "aria-label": "Find a skill",
    oninput: debounced(find, 200),
  });
  const page = { path, routing, search, skills: catalog.skills, headline: h("span"), findings: h("div") };
  draw(page, shown);
  const onchange = (event) => (location.hash = route("catalog", { id: event.target.value }));
  return [
    h("h1", {}, runTitle({ kind: "catalog", skill: catalog.folder })),
    h("p", {}, page.headline, " ", link("run", { id }, "The full report")),
    catalog.out_of_date.length > 0 &&
      h(
        "div",
        { class: "banner", role: "status" },
        h("p", {}, h("strong", {}, "This run is out of date. "), catalog.out_of_date.join(" ")),
        h("p", { class: "actions" }, link("start", again, "Run it again", "button primary")),
      ),
    h(
      "div",
      { class: "actions" },
      search,
      runs.length > 1 &&
        select(
          runs.map((run) => [run.id, `${runTitle(run)} · ${runFacts(run)}`]),
          id,
          { id: "run", "aria-label": "Run", onchange },
        ),
      link("start", routing, "New run", "button"),
    ),
    !catalog.has_routing &&
      empty(
        "No heat map for this run",
        "It read the descriptions and ran no query, so any pair below is suspicion, not proof.",
        link("start", routing, "Run the skills' queries", "button"),
      ),
    page.findings,
    shown.notices.length > 0 && section("Notices", notices(shown.notices)),
  ];
}

function draw(page, shown) {
  page.shown = shown;
  page.headline.textContent = shown.headline;
  const findings = drawn(shown.findings);
  const installed = (name) => page.skills.find((skill) => skill.installed && skill.name === name);
  for (const map of findings.querySelectorAll(".heat-layout")) {
    addControls(map, (...names) => actions(page, [...new Set(names)].map(installed).filter(Boolean)));
  }
  for (const pair of findings.querySelectorAll("[data-key]")) {
    const skills = pair.dataset.key.split(" ").map((place) => page.skills[place]);
    pair.append(actions(page, skills));
  }
  fill(page.findings, findings);
}

/** Opens each of these skills, and where they are a pair, tests, fixes or accepts it. */
function actions(page, skills) {
  const names = skills.map(({ name }) => name);
  const isPair = skills.length === 2;
  const areNamesakes = names[0] === names[1];
  const canRun = isPair && !areNamesakes && skills.every(({ path }) => path);
  const run = { ...page.routing, pair: String(names) };
  const box = h("div", { class: "pair-actions" });
  const problem = h("div");
  const show = () => {
    const isAccepted = page.shown.accepted.some((pair) => String(pair.toSorted()) === String(names.toSorted()));
    const accept = actionButton(isAccepted ? "Undo accept" : "Accept", problem, async () => {
      const body = { pair: names, accepted: !isAccepted };
      refresh(page, await put(withQuery(`${page.path}/accepted`, { find: page.search.value }), body));
      box.querySelector("button").focus();
    });
    const open = ({ name, path }) => path && link("skill", { path }, `Open ${areNamesakes ? path : name}`, "button");
    return fill(
      box,
      h(
        "div",
        { class: "actions" },
        skills.map(open),
        canRun && link("start", run, "Test", "button"),
        canRun && !isAccepted && link("start", { ...run, fix: 1 }, "Fix", "button"),
        isPair && accept,
      ),
      isAccepted && h("p", { class: "soft" }, `Accepted in ${page.shown.settings_file}, so it fails no gate.`),
      problem,
    );
  };
  box.addEventListener("refresh", show);
  return show();
}

/** Shows what is accepted now. Each pair stays where it is, so that the user keeps their place. */
function refresh(page, shown) {
  page.shown = shown;
  page.headline.textContent = shown.headline;
  for (const pair of drawn(shown.findings).querySelectorAll("[data-key]")) {
    page.findings.querySelector(`[data-key="${pair.dataset.key}"] > summary`)?.replaceWith(pair.firstChild);
  }
  for (const box of page.findings.querySelectorAll(".pair-actions")) box.dispatchEvent(new Event("refresh"));
}
