// The controls for a job's settings, which `GET /api/start` describes.

import { fill, h } from "./dom.js";
import { field, select } from "./parts.js";
import * as format from "./format.js";

/**
 * `typed` holds the lines of text that the user or the address gave each setting, and lasts when another job is shown.
 * Any other setting has the value of the settings file, or else its default.
 */
export function settingsForm({ forms, file, is_file_faulty }, clients, params) {
  const names = Object.values(forms).flatMap((fields) => fields.map(({ name }) => name));
  const typed = Object.fromEntries(names.filter((name) => params.has(name)).map((name) => [name, params.getAll(name)]));
  const element = h("div");
  let [job, controls] = [null, new Map()];

  const isIsolated = () => typed.isolated?.[0] === "1";
  const usual = (setting) => (isIsolated() ? null : setting.from_file) ?? setting.default;
  const show = (chosen) => {
    job = chosen;
    // The screen reads the wording alone, so only the choice of skills and pairs bears on it.
    const fields = forms[job] ?? forms.catalog.filter(({ name }) => ["exclude", "accept", "isolated"].includes(name));
    controls = new Map(fields.map((each) => [each, control(each, typed[each.name], usual(each), clients)]));
    for (const [{ name }, input] of controls) {
      input.addEventListener("input", () => {
        typed[name] = linesOf(input);
        if (name === "isolated") show(job).elements.isolated.focus();
      });
    }
    const isInView = ({ name, more }) => !more || name in typed || (name === "isolated" && (file || is_file_faulty));
    const taken = fields.filter((each) => each.from_file !== null).map(({ label }) => `“${label}”`);
    const said = `Unless you change them, ${file} sets ${new Intl.ListFormat("en").format(taken)}.`;
    fill(
      element,
      group(fields.filter(isInView), controls),
      taken.length > 0 && !isIsolated() && h("p", { class: "soft" }, said),
      h("details", {}, h("summary", {}, "More settings"), group(fields.filter((each) => !isInView(each)), controls)),
    );
    return element.closest("form");
  };
  const values = () => {
    const given = [...controls].map(([setting, input]) => [setting.name, valueOf(setting, input, usual(setting))]);
    const sent = given.filter(([name, value]) => value !== null && name !== "isolated");
    return { ...Object.fromEntries(sent), settings_file: !isIsolated() };
  };
  return { element, typed, show, values };
}

function group(fields, controls) {
  const hint = ({ more, help }) => (more && help) || null;
  const check = (each) =>
    h(
      "label",
      { class: "check" },
      controls.get(each),
      h("span", {}, each.label, Boolean(each.help) && h("span", { class: "soft" }, ` · ${each.help}`)),
    );
  return [
    h(
      "div",
      { class: "fields settings" },
      fields.map((each) => each.type !== "boolean" && field(each.label, controls.get(each), hint(each))),
    ),
    fields.filter((each) => each.type === "boolean").map(check),
  ];
}

function control({ name, type, more, shown_default, minimum: min, maximum: max }, typed, usual, clients) {
  const [text, usualText] = [typed?.join("\n"), [usual ?? []].flat().join("\n")];
  if (name === "client") {
    const chosen = text || usualText || clients[0];
    const label = (specs) => specs.split("\n").map(format.clientName).join(" and ");
    const offered = new Set([chosen, usualText, ...clients].filter(Boolean));
    return select(
      [...offered].map((specs) => [specs, label(specs)]),
      chosen,
    );
  }
  if (type === "boolean") return h("input", { type: "checkbox", name, checked: typed ? text === "1" : usual });
  const unset = { max_cost: "no limit", model: "default" }[name] ?? "none";
  const placeholder = usualText || shown_default || unset;
  if (type === "array" || name === "description" || name === "brief") {
    return h("textarea", { rows: 1, placeholder }, text);
  }
  if (type === "string") return h("input", { placeholder, value: text });
  const value = text ?? (more ? null : usualText);
  return h("input", { type: "number", min, max, step: type === "integer" ? 1 : "any", placeholder, value });
}

function linesOf(input) {
  if (input.type === "checkbox") return [input.checked ? "1" : "0"];
  return input.value.trim() ? input.value.split("\n") : [];
}

/** Null for a setting that the request leaves out. */
function valueOf({ type }, input, usual) {
  if (type === "boolean") return input.checked === usual ? null : input.checked;
  const text = input.value.trim();
  if (!text) return null;
  if (type === "array") return text.split(/\s*\n\s*/);
  return type === "string" ? text : Number(text);
}
