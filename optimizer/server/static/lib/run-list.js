// A list of runs.

import { STATES } from "./changes.js";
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
const TONES = { done: "good", confirmed: "good", likely: "good", failed: "bad", cancelled: "warn", draft: "warn" };
const ASIDES = {
  tried: "a text that was only tried",
  unapplied: "a revision that is not applied",
  sample: "a sample",
  other_set: "not the skill's own set",
};
const ENDINGS = { 1: ["gate failed", "bad"], 3: ["not fully measured", "warn"], 4: ["stopped at a limit", "warn"] };

/** How a run ended. A verdict says more than "done". */
export function statusTag({ status, exit_code, verdict }) {
  if (verdict === "checkers off" && [0, 3].includes(exit_code)) return tag(verdict, "warn");
  if (exit_code in ENDINGS && (status === "done" || exit_code === 4)) return tag(...ENDINGS[exit_code]);
  const word = (status === "done" && verdict) || status;
  return tag(word, TONES[word]);
}

function isTry({ run_dir }) {
  return run_dir?.includes("/tries-workspace/");
}

export function runTitle(run) {
  const { kind, job, skill } = run;
  const name = isTry(run) ? "One query" : job ? `${KINDS[job]} several skills` : (KINDS[kind] ?? kind);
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
      h(
        "div",
        { class: "grow" },
        link("run", { id: run.id }, runTitle(run)),
        run.headline && !isTry(run) && h("p", {}, run.headline),
        h("p", { class: "soft" }, runFacts(run)),
      ),
      run.kind === "quality" && run.run_dir && link("review", { id: run.id, blind: true }, "Review blind"),
      (isTry(run) ? run.aside === "tried" : run.aside in ASIDES) && tag(ASIDES[run.aside]),
      statusTag(run),
      run.change && tag(...STATES[run.change]),
    );
  return paged(runs, 30, (some) => h("ul", { class: "plain runs" }, some.map(item)));
}
