// One run: its progress while it lasts, then its proposed change and its report.

import { address, get, runPath } from "../lib/api.js";
import { changes } from "../lib/changes.js";
import { fill, h } from "../lib/dom.js";
import { failure, later, link, sandboxed, section } from "../lib/parts.js";
import { runFacts, runTitle, statusTag } from "../lib/run-list.js";
import { isActive, watch } from "../lib/watching.js";

export const area = "runs";

const ON_A_SKILL = ["eval", "optimize", "quality"];

export async function render(params, signal) {
  const box = h("div");
  const draw = (run) => {
    const path = ON_A_SKILL.includes(run.kind) && run.skill;
    const again =
      run.skill && link("start", { [path ? "path" : "folder"]: run.skill, kind: run.kind }, "Start again", "button");
    fill(
      box,
      h("h1", {}, runTitle(run), " ", !isActive(run) && statusTag(run)),
      h("p", { class: "soft" }, runFacts(run), path && [" · ", link("skill", { path }, "the skill")]),
      isActive(run) && h("section", {}, watch(run.id, signal, draw)),
      run.status === "cancelled"
        ? h(
            "div",
            { class: "banner" },
            h("p", {}, "Cancelled. The same run goes on from its finished trials."),
            h("p", {}, again),
          )
        : run.error && failure(run.error, again),
      run.run_dir && results(run),
    );
  };
  draw(await get(runPath(params.get("id"))));
  return box;
}

function results({ id, kind, skill, result }) {
  const source = address(`${runPath(id)}/report`);
  const findings = () => [
    later("", () => changes(id)),
    h(
      "div",
      { class: "actions" },
      h("h2", { class: "grow" }, "Report"),
      h("a", { href: source, target: "_blank" }, "Open in a tab"),
    ),
    sandboxed("Report", source, "report"),
  ];
  if (kind !== "quality") {
    return [
      kind === "catalog" && h("p", {}, link("catalog", { id }, "Explore the heat map and pairs", "button primary")),
      result?.failures_file &&
        h("p", {}, link("offers", { path: skill, run: id }, "Review the drafted queries that it failed", "button")),
      findings(),
    ];
  }
  // The scores would bias a blind review, so they wait to be asked for.
  const details = h(
    "details",
    { class: "card" },
    h("summary", {}, "Show the scores, the report and any proposed change"),
  );
  details.addEventListener("toggle", () => details.append(h("div", {}, findings())), { once: true });
  return [
    section(
      "Read the outputs",
      h(
        "p",
        {},
        "Compare them side by side and leave feedback. A blind review hides which had the skill until you choose.",
      ),
      h(
        "p",
        { class: "actions" },
        link("review", { id }, "Review outputs", "button primary"),
        link("review", { id, blind: true }, "Review blind", "button"),
      ),
    ),
    details,
  ];
}
