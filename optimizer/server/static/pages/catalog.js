// A catalog run, by default the newest: where its queries went, and which descriptions compete.

import { get, runPath } from "../lib/api.js";
import { debounced, fill, h, route } from "../lib/dom.js";
import { heatMap } from "../lib/heat-map.js";
import { empty, failure, link, notices, paged, prose, section, select, tag } from "../lib/parts.js";
import { runFacts, runTitle } from "../lib/run-list.js";
import * as words from "../lib/words.js";

export const area = "catalog";

const STATUSES = {
  observed: ["seen on a client", "bad"],
  estimated: ["offline estimate", "warn"],
  suspected: ["suspected from wording"],
  cleared: ["cleared by trials", "good"],
};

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
  const box = h("div", {}, findings(catalog, false, again));
  const find = async () => {
    const wanted = search.value;
    const content = await load(wanted).then((found) => findings(found, wanted !== "", again), failure);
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
    box,
    catalog.notices.length > 0 && section("Notices", notices(catalog.notices)),
  ];
}

function findings({ routing, pairs }, isFiltered, again) {
  return [
    routing.length
      ? routing.map((each) => routed(each, isFiltered))
      : empty(
          "No heat map for this run",
          "It read the descriptions and ran no query, so the pairs below are suspicion, not proof.",
          link("start", again, "Run the skills' queries", "button"),
        ),
    section(
      "Competing pairs",
      pairs.length
        ? paged(pairs, 10, (some) => h("ul", { class: "plain" }, some.map(pair)))
        : h("p", { class: "soft" }, isFiltered ? "No pair has such a skill." : "No pair seems to compete."),
    ),
  ];
}

function routed({ client, summary, heat, unplaced }, isFiltered) {
  return section(
    `Routing on ${words.clientLabel(client)}`,
    h("p", {}, prose(summary)),
    Object.keys(heat.rows).length
      ? heatMap(heat, client.evidence === "offline")
      : h(
          "p",
          { class: "soft" },
          isFiltered ? "No such skill has a query." : "No query has both one expected skill and a known outcome.",
        ),
    heat.left_out > 0 &&
      h(
        "p",
        { class: "soft" },
        `These are the skills with most wrong routes. Find a skill by name to see any of the other ${heat.left_out}.`,
      ),
    unplaced > 0 &&
      h(
        "p",
        { class: "soft" },
        `In no cell: ${words.queries(unplaced)} with an unknown outcome, or with no one skill that should load.`,
      ),
  );
}

function pair({ collision: { skills, status, accepted, reason, merge, phrases, queries }, descriptions }) {
  return h(
    "li",
    {},
    h("h3", {}, skills.join(" and "), " ", accepted ? tag("accepted", "good") : tag(...STATUSES[status])),
    h("p", {}, `${reason} ${merge}`),
    h(
      "div",
      { class: "columns" },
      skills.map((name, place) =>
        h("p", { class: "soft" }, h("strong", {}, `${name}: `), marked(descriptions[place], phrases)),
      ),
    ),
    queries.length > 0 &&
      h(
        "details",
        {},
        h("summary", {}, `${words.queries(queries.length)} in dispute`),
        h(
          "ul",
          {},
          queries.map((query) => h("li", { class: "text" }, query)),
        ),
      ),
  );
}

function marked(text, phrases) {
  if (phrases.length === 0) return text;
  const escaped = phrases.map((phrase) => phrase.replace(/[.*+?^${}()|[\]\\]/g, "\\$&"));
  const pieces = text.replace(/\s+/g, " ").split(new RegExp(`(${escaped.join("|")})`, "i"));
  return pieces.map((piece, place) => (place % 2 ? h("mark", {}, piece) : piece));
}
