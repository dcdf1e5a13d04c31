// One run: its progress while it lasts, then its proposed change and its report, and the settings that it had.

import { address, get, runPath } from "../lib/api.js";
import { changes } from "../lib/changes.js";
import { drawn, fill, h, route } from "../lib/dom.js";
import { failure, later, link, prose, sandboxed, section } from "../lib/parts.js";
import { runFacts, runTitle, statusTag } from "../lib/run-list.js";
import { costGate } from "../lib/spending.js";
import { isActive, watch } from "../lib/watching.js";

export const area = "runs";

const ON_A_SKILL = ["eval", "optimize", "quality"];

export async function render(params, signal) {
  const box = h("div");
  const draw = (run) => {
    const path = ON_A_SKILL.includes(run.kind) && run.skill;
    const isStopped = run.status === "cancelled" || run.status === "failed";
    const isUnchecked = run.verdict === "checkers off" && run.exit_code === 3;
    const itsSettings = later("", () => settings(run, isStopped));
    fill(
      box,
      h("h1", {}, runTitle(run), " ", !isActive(run) && statusTag(run)),
      h("p", { class: "soft" }, runFacts(run), path && [" · ", link("skill", { path }, "the skill")]),
      isActive(run) && h("section", {}, watch(run.id, signal, draw)),
      run.status === "cancelled"
        ? h("div", { class: "banner" }, h("p", {}, "Cancelled. Its finished trials are kept."))
        : run.error && (isUnchecked ? unchecked(run.error) : failure(run.error)),
      isStopped && itsSettings,
      run.run_dir ? results(run, !isStopped && itsSettings) : !isStopped && itsSettings,
    );
  };
  draw(await get(runPath(params.get("id"))));
  return box;
}

/** Nothing failed: the server was told to run no checkers. */
function unchecked({ message }) {
  return h("div", { class: "banner" }, h("p", {}, prose(message)));
}

async function settings(run, isStopped) {
  const { settings: shown, request } = await get(`${runPath(run.id)}/settings`);
  const item = ({ label, value, file }) =>
    h(
      "div",
      {},
      h("dt", { class: "soft" }, label),
      h("dd", { class: "text" }, value, file && h("span", { class: "soft" }, ` from ${file}`)),
    );
  return section(
    "Settings",
    h("dl", { class: "facts" }, shown.map(item)),
    request ? !isActive(run) && startAgain(request, isStopped) : startAnother(run),
  );
}

/** The very request that started the run. As on the start form, its plan comes first. */
function startAgain(request, isStopped) {
  const { skill, settings_file, ...others } = request;
  const isInline = [skill, others.queries].flat().some((each) => typeof each === "object");
  const screen = others.pairs === 0 && { kind: "screen", pairs: null };
  const switches = Object.entries({ ...others, ...screen, isolated: !settings_file || null }).map(([name, value]) => [
    name,
    typeof value === "boolean" ? Number(value) : value,
  ]);
  const change =
    !isInline && link("start", { path: skill, ...Object.fromEntries(switches) }, "Change the settings", "button");
  const started = ({ id }) => (location.hash = route("run", { id }));
  const gate = () => [
    h("p", {}, "“Start again” sends the same request. Its limits count from zero, on top of what this run spent."),
    Boolean(request.apply) && h("p", { class: "notice" }, "That request also writes a better description into SKILL.md."),
    costGate({ label: "Start again", request: () => request, started, beside: change }).element,
  ];
  if (isStopped) return gate();
  const box = h("div");
  const reveal = h("button", { onclick: () => fill(box, gate()) }, "Start again…");
  return fill(box, h("p", { class: "actions" }, reveal, change));
}

function startAnother({ skill, kind, job }) {
  const text =
    "This run came from a command or a batch, and its result does not record its limits or every other setting. " +
    "To go on with it or repeat it, start that command or batch again.";
  return [
    h("p", { class: "soft" }, text),
    skill && h("p", {}, link("start", { path: skill, kind: job ?? kind }, "Start a new run", "button")),
  ];
}

function results({ id, kind, skill, result }, itsSettings) {
  const source = address(`${runPath(id)}/page`);
  const proposed = () => later("", () => changes(id));
  const report = () => [
    h(
      "div",
      { class: "actions" },
      h("h2", { class: "grow" }, "Report"),
      h("a", { href: source, target: "_blank" }, "Open in a tab"),
    ),
    sandboxed("Report", source, "report"),
  ];
  if (kind === "batch") return [later("", () => get(`${runPath(id)}/batch`).then(drawn)), proposed(), itsSettings];
  if (kind !== "quality") {
    return [
      kind === "catalog" && h("p", {}, link("catalog", { id }, "Explore the heat map and pairs", "button primary")),
      result?.failures_file &&
        h("p", {}, link("offers", { path: skill, run: id }, "Review the drafted queries that it failed", "button")),
      proposed(),
      itsSettings,
      report(),
    ];
  }
  // The scores would bias a blind review, so they wait to be asked for.
  const details = h(
    "details",
    { class: "card" },
    h("summary", {}, "Show the scores, the report and any proposed change"),
  );
  details.addEventListener("toggle", () => details.append(h("div", {}, proposed(), report())), { once: true });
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
    itsSettings,
  ];
}
