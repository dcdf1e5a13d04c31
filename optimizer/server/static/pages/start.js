// Start a run, on one skill or on all in a folder, after seeing its cost.

import { get } from "../lib/api.js";
import { fill, h, route } from "../lib/dom.js";
import { readDraft } from "../lib/drafts.js";
import { field, link, section, skillHeader } from "../lib/parts.js";
import { clientSelect, costGate } from "../lib/spending.js";
import { KINDS } from "../lib/words.js";

export const area = "skills";

const SKILL_JOBS = {
  eval: { text: "How often the skill loads when it should, and when it should not.", options: [] },
  optimize: {
    text: "Search for a better description. Nothing changes until you apply it.",
    options: ["iterations", "shorten"],
  },
  quality: { text: "Run the output cases with and without the skill, and grade them.", options: ["compare", "revise"] },
  check: { text: "Compare the skill with its stored baseline.", options: ["update_baseline"] },
};
const FOLDER_JOBS = {
  screen: {
    name: "Screen",
    text: "Find descriptions that compete, by their wording. It needs no client.",
    options: [],
  },
  catalog: {
    name: "Routing",
    text: "Run every skill's queries with all skills installed, for the heat map.",
    options: ["fix"],
  },
  check: { text: "Compare each skill with its stored baseline.", options: ["update_baseline"] },
};
const SWITCHES = {
  shorten: "Seek the shortest text that does no worse",
  compare: "Have a model compare the outputs blind",
  revise: "Propose a better body, from the grades and your feedback",
  update_baseline: "Store the result as the new baseline",
  fix: "Propose descriptions that part the colliding skills",
};

export async function render(params) {
  const path = params.get("path");
  const folder = params.get("folder") ?? ".";
  const [service, detail] = await Promise.all([get("/service"), path && get("/skill", { path })]);
  const jobs = path ? SKILL_JOBS : FOLDER_JOBS;
  const edited = params.has("edited") && readDraft(`description:${path}`);
  const controls = {
    client: clientSelect(service.clients),
    model: h("input", { placeholder: "default" }),
    runs: number({ value: 3, min: 1, max: 100, required: true }),
    iterations: number({ value: 5, min: 1, max: 100, required: true }),
    max_cost: number({ min: 0, step: "any", placeholder: "no limit" }),
    ...Object.fromEntries(Object.keys(SWITCHES).map((name) => [name, h("input", { type: "checkbox" })])),
  };
  const first = Object.hasOwn(jobs, params.get("kind")) ? params.get("kind") : Object.keys(jobs)[0];
  const settings = h("div");
  const form = h("form", { onsubmit: (event) => event.preventDefault() }, jobChoice(jobs, first), settings);
  const job = () => form.elements.job.value;
  const request = () => {
    if (job() === "screen") return { kind: "catalog", skill: folder, pairs: 0 };
    if (!form.checkValidity()) return null;
    const values = ["client", "model", "runs", "max_cost", ...jobs[job()].options].map((name) => [
      name,
      valueOf(controls[name]),
    ]);
    return {
      kind: job(),
      skill: path ?? folder,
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
          field("Client", controls.client),
          field("Model", controls.model),
          field("Repeats", controls.runs),
          jobs[job()].options.includes("iterations") && field("Iterations", controls.iterations),
          field("Stop at, in USD", controls.max_cost),
        ),
        jobs[job()].options.map(
          (name) => name in SWITCHES && h("label", { class: "check" }, controls[name], SWITCHES[name]),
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
  const gate = costGate({ service, label: "Start", request, started, mendLink });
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

function number(attributes) {
  return h("input", { type: "number", ...attributes });
}

function valueOf(control) {
  if (control.type === "checkbox") return control.checked;
  return control.type === "number" && control.value !== "" ? control.valueAsNumber : control.value.trim();
}
