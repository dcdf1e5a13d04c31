// Start a run, on one skill or on several, after seeing its cost.
//
// The address fills the form in: `path` for each skill, or `folder`; `kind`; and any setting by its name, as in `fix=1`.

import { get } from "../lib/api.js";
import { fill, h, route } from "../lib/dom.js";
import { readDraft } from "../lib/drafts.js";
import { link, prose, section, skillHeader } from "../lib/parts.js";
import { KINDS } from "../lib/run-list.js";
import { settingsForm } from "../lib/settings-form.js";
import { skillChoice } from "../lib/skill-choice.js";
import { costGate } from "../lib/spending.js";

export const area = "skills";

const SKILL_JOBS = {
  eval: { text: "How often the skill loads when it should, and when it should not." },
  optimize: { text: "Search for a better description. Nothing changes until you apply it." },
  quality: { text: "Run the output cases with and without the skill, and grade them." },
  check: { text: "Compare the skill with its stored baseline." },
};
const FOLDER_JOBS = {
  screen: { name: "Screen", text: "Find descriptions that compete, by their wording. It needs no client." },
  catalog: { name: "Routing", text: "Run every skill's queries with all skills installed, for the heat map." },
  eval: { text: "Measure each skill in turn, worst first, within one limit." },
  optimize: { text: "Search for each skill in turn, within one limit. Nothing changes until you apply it." },
  check: { text: "Compare each skill with its stored baseline." },
};
const CHECKERS_OFF =
  "This server runs no checker scripts, so any assertion that needs one goes unscored. To run them, start the server " +
  "again in a terminal, with `optimize-description serve --allow-checkers`.";

export async function render(params, signal) {
  const paths = params.has("path") ? params.getAll("path") : [params.get("folder") ?? "."];
  const [service, { skill, skills, ...offered }] = await Promise.all([get("/service"), get("/start", { path: paths })]);
  const asked = params.get("kind") ?? (params.has("pair") || params.has("fix") ? "catalog" : params.has("path") && "eval");
  const jobs = skill ? { ...SKILL_JOBS, ...(FOLDER_JOBS[asked]?.name && { [asked]: FOLDER_JOBS[asked] }) } : FOLDER_JOBS;
  const choice = skill ? { paths: () => [skill.path], isFolder: () => false } : skillChoice(skills, paths);
  const edited = skill && params.has("edited") && readDraft(`description:${skill.path}`);
  const settings = settingsForm(offered, service.clients, params);
  const remarks = h("div");
  const form = h(
    "form",
    { onsubmit: (event) => event.preventDefault() },
    choice.element,
    jobChoice(jobs, Object.hasOwn(jobs, asked) ? asked : Object.keys(jobs)[0]),
    settings.element,
    remarks,
  );
  const job = () => form.elements.job.value;
  const request = () => {
    const [first, ...others] = choice.paths();
    if (!first || !form.checkValidity()) return null;
    // For these two, a list is what asks for every skill of a folder.
    const isList = others.length > 0 || (!skill && ["eval", "optimize"].includes(job()));
    const subject = isList ? choice.paths() : first;
    if (job() === "screen") return { kind: "catalog", skill: subject, pairs: 0, ...settings.values() };
    return { kind: job(), skill: subject, ...settings.values(), ...(edited && job() === "eval" && { description: edited }) };
  };
  const runsCases = () => job() === "quality" || settings.values().quality === true;
  const drawRemarks = () => {
    const tried = () => link("try", { path: skill.path }, "edited description");
    fill(
      remarks,
      Boolean(edited) && job() === "eval" && h("p", { class: "notice text" }, "It measures your ", tried(), `: ${edited}`),
      runsCases() && !service.allow_checkers && h("p", { class: "soft" }, prose(CHECKERS_OFF)),
    );
  };
  settings.show(job());
  drawRemarks();
  const started = ({ id }) => (location.hash = route("run", { id }));
  const mendLink = skill && link("queries", { path: skill.path }, "Open the query editor");
  const incomplete = "Choose a skill, and correct any setting that is marked.";
  const gate = costGate({ label: "Start", request, started, incomplete, mendLink });
  form.addEventListener("input", ({ target }) => {
    if (target.name === "job") settings.show(job());
    drawRemarks();
    target.reportValidity();
    gate.refresh();
    // A reload, or a visit to another page and back, must not drop a limit that was typed.
    const subject = { [choice.isFolder() ? "folder" : "path"]: choice.paths() };
    const address = route("start", { ...subject, kind: job(), edited: params.get("edited"), ...settings.typed });
    if (!signal.aborted) history.replaceState(null, "", address);
  });
  return [
    skill ? skillHeader(skill, "start") : h("h1", {}, "Start a run on several skills"),
    h("section", {}, form),
    section("Cost", gate.element),
  ];
}

function jobChoice(jobs, chosen) {
  return h(
    "fieldset",
    { class: "jobs" },
    h("legend", {}, "What to run"),
    Object.entries(jobs).map(([value, { name = KINDS[value], text }]) =>
      h(
        "label",
        {},
        h("input", { type: "radio", name: "job", value, checked: value === chosen }),
        h("span", {}, h("strong", {}, name), h("span", { class: "soft" }, text)),
      ),
    ),
  );
}
