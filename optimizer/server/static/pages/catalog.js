// A catalog run, by default the newest: where its queries went, and which descriptions compete.

import { get, runPath } from "../lib/api.js";
import { debounced, drawn, fill, h, route } from "../lib/dom.js";
import { explorable } from "../lib/heat-map.js";
import { empty, failure, link, notices, section, select } from "../lib/parts.js";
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
  const again = { kind: "catalog", folder: runs.find((run) => run.id === id)?.skill };
  const load = (find) => get(`${runPath(id)}/catalog`, { find });
  const catalog = await load("");
  const box = h("div", {}, findings(catalog));
  const find = async () => {
    const wanted = search.value;
    const content = await load(wanted).then(findings, failure);
    if (wanted === search.value) fill(box, content);
  };
  const search = h("input", {
    type: "search",
    class: "grow",
    placeholder: "Find a skill",
    "aria-label": "Find a skill",
    oninput: debounced(find, 200),
  });
  const onchange = (event) => (location.hash = route("catalog", { id: event.target.value }));
  return [
    h("h1", {}, runTitle({ kind: "catalog", skill: again.folder })),
    h("p", {}, catalog.headline, " ", link("run", { id }, "The full report")),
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
      link("start", again, "New run", "button"),
    ),
    !catalog.has_routing &&
      empty(
        "No heat map for this run",
        "It read the descriptions and ran no query, so any pair below is suspicion, not proof.",
        link("start", again, "Run the skills' queries", "button"),
      ),
    box,
    catalog.notices.length > 0 && section("Notices", notices(catalog.notices)),
  ];
}

function findings(catalog) {
  return explorable(drawn(catalog.findings));
}
