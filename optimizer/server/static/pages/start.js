// Start a run, on one skill or on all in a folder, after seeing its cost.

import { get } from "../lib/api.js";
import { fill, h, route } from "../lib/dom.js";
import { readDraft } from "../lib/drafts.js";
import { field, link, section, skillHeader } from "../lib/parts.js";
import { KINDS } from "../lib/run-list.js";
import { clientSelect, costGate } from "../lib/spending.js";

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
  check: { text: "Compare each skill with its stored baseline." },
};

export async function render(params) {
  const path = params.get("path");
  const folder = params.get("folder") ?? ".";
  const [service, forms, detail] = await Promise.all([get("/service"), get("/forms"), path && get("/skill", { path })]);
  const jobs = path ? SKILL_JOBS : FOLDER_JOBS;
  const edited = params.has("edited") && readDraft(`description:${path}`);
  // Jobs share the control of a setting, so that its value stays when another job is chosen.
  const controls = { client: clientSelect(service.clients) };
  for (const setting of Object.values(forms).flat()) controls[setting.name] ??= control(setting);
  controls.fix.checked = params.has("fix");
  const first = Object.hasOwn(jobs, params.get("kind")) ? params.get("kind") : Object.keys(jobs)[0];
  const settings = h("div");
  const form = h("form", { onsubmit: (event) => event.preventDefault() }, jobChoice(jobs, first), settings);
  const job = () => form.elements.job.value;
  const request = () => {
    if (job() === "screen") return { kind: "catalog", skill: folder, pairs: 0 };
    if (!form.checkValidity()) return null;
    const values = forms[job()].map(({ name }) => [name, valueOf(controls[name])]);
    return {
      kind: job(),
      skill: path ?? folder,
      ...(job() === "catalog" && params.has("pair") && { pair: params.getAll("pair") }),
      ...Object.fromEntries(values.filter(([, value]) => value !== "" && value !== false)),
      ...(edited && job() === "eval" && { description: edited }),
    };
  };
  const drawSettings = () =>
    fill(
      settings,
      job() !== "screen" && [
        h(
          "div",
          { class: "fields" },
          forms[job()].map(({ name, label, type }) => type !== "boolean" && field(label, controls[name])),
        ),
        forms[job()].map(
          ({ name, label, type }) => type === "boolean" && h("label", { class: "check" }, controls[name], label),
        ),
        Boolean(edited) &&
          job() === "eval" &&
          h(
            "p",
            { class: "notice text" },
            "It measures your ",
            link("try", { path }, "edited description"),
            `: ${edited}`,
          ),
      ],
    );
  drawSettings();
  const started = ({ id }) => (location.hash = route("run", { id }));
  const mendLink = path && link("queries", { path }, "Open the query editor");
  const gate = costGate({ label: "Start", request, started, mendLink });
  form.addEventListener("input", ({ target }) => {
    if (target.name === "job") drawSettings();
    target.reportValidity();
    gate.refresh();
  });
  return [
    path ? skillHeader(detail.skill, "start") : h("h1", {}, "Start a run on all skills", folder !== "." && ` in ${folder}`),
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

/** The input for one of the settings that `GET /api/forms` describes. */
function control({ type, default: value, minimum: min, maximum: max }) {
  if (type === "boolean") return h("input", { type: "checkbox" });
  if (type !== "integer" && type !== "number") return h("input", { placeholder: "default" });
  const start = value === null ? { placeholder: "no limit" } : { value, required: true };
  return h("input", { type: "number", min, max, step: type === "integer" ? 1 : "any", ...start });
}

function valueOf(control) {
  if (control.type === "checkbox") return control.checked;
  return control.type === "number" && control.value !== "" ? control.valueAsNumber : control.value.trim();
}
