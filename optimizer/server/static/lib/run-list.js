// A list of runs.

import { h } from "./dom.js";
import { link, paged, tag } from "./parts.js";
import * as format from "./format.js";

export const KINDS = {
  eval: "Measure",
  optimize: "Optimize",
  quality: "Output quality",
  check: "Regression check",
  catalog: "Catalog",
};
const TONES = { done: "good", failed: "bad", cancelled: "warn" };

export function statusTag({ status, exit_code }) {
  return exit_code === 1 ? tag("gate failed", "bad") : tag(status, TONES[status]);
}

export function runTitle({ kind, skill, run_dir }) {
  const name = run_dir?.includes("/tries-workspace/") ? "One query" : (KINDS[kind] ?? kind);
  return skill && skill !== "." ? `${name}: ${format.lastPart(skill)}` : name;
}

export function runFacts({ clients, created }) {
  return `${clients.map(format.clientName).join(", ") || "no client"} · ${format.moment(created)}`;
}

export function runList(runs) {
  const item = (run) =>
    h(
      "li",
      {},
      h("div", { class: "grow" }, link("run", { id: run.id }, runTitle(run)), h("p", { class: "soft" }, runFacts(run))),
      run.kind === "quality" && run.status === "done" && link("review", { id: run.id, blind: true }, "Review blind"),
      statusTag(run),
    );
  return paged(runs, 30, (some) => h("ul", { class: "plain runs" }, some.map(item)));
}
