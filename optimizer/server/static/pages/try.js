// Try a query against an edited description: at once on the offline estimate, or on request on a client.
// The description can be saved into the skill from here.

import { get, post } from "../lib/api.js";
import { descriptionEditor } from "../lib/description-editor.js";
import { debounced, fill, h } from "../lib/dom.js";
import { failure, field, link, paged, prose, section, skillHeader, tag } from "../lib/parts.js";
import { clientSelect, costGate } from "../lib/spending.js";
import { watch } from "../lib/watching.js";
import * as format from "../lib/format.js";

export const area = "skills";

export async function render(params, signal) {
  const [{ skill, try_workspace }, service] = await Promise.all([
    get("/skill", { path: params.get("path") }),
    get("/service"),
  ]);
  const [length, tried, whole] = [h("span"), h("div", { role: "status" }), h("div")];
  const editor = await descriptionEditor(skill.path, () => changed(), length);
  const { input: description, isEdited } = editor;
  const queryKey = `tried-query:${skill.path}`;
  const query = h("textarea", { rows: 2, placeholder: "What a user would type", "data-focus": true });
  query.value = sessionStorage.getItem(queryKey) ?? "";
  const real = onClient(service, signal, { skill: skill.path, workspace: try_workspace }, description, query);
  let version = 0;
  const estimate = async () => {
    const mine = ++version;
    try {
      const found = await post("/try", { skill: skill.path, description: description.value, query: query.value });
      if (mine !== version) return;
      if (found.description !== editor.savedText()) await editor.reread();
      const size = [...description.value.trim()].length;
      fill(length, `${size} of ${found.max_chars} characters `, size > found.max_chars && tag("too long", "bad"));
      fill(tried, verdict(found, isEdited()));
      fill(whole, wholeSet(found, isEdited(), skill.path, pick));
    } catch (error) {
      if (mine === version) fill(tried, failure(error));
    }
  };
  const estimateSoon = debounced(estimate, 150);
  const changed = () => {
    sessionStorage.setItem(queryKey, query.value);
    estimateSoon();
    real.refresh();
  };
  const pick = (text) => (Object.assign(query, { value: text }).focus(), changed());
  query.addEventListener("input", changed);
  window.addEventListener("focus", estimateSoon, { signal });
  fill(tried, h("p", { class: "soft" }, "Loading the estimate…"));
  estimate();
  return [
    skillHeader(skill, "try"),
    h("section", {}, editor.element, field("Query", query)),
    h(
      "div",
      { class: "columns" },
      section(
        "Offline estimate",
        tried,
        h("p", { class: "soft" }, "From the words alone. It is a rough guide, and not an agent's behaviour."),
      ),
      section("On a client", real.element),
    ),
    section("The trigger set, on the offline estimate", whole),
  ];
}

function verdict({ tried, threshold }, isEdited) {
  if (!tried) return h("p", { class: "soft" }, "Type a query, or pick one below.");
  const line = (score, name) =>
    h(
      "p",
      {},
      score >= threshold ? tag("would load", "good") : tag("would not load", "warn"),
      ` ${name}: score ${score.toFixed(2)}`,
    );
  return [
    isEdited && line(tried.edited, "Edited"),
    line(tried.saved, "Saved"),
    h("p", { class: "soft" }, `It counts as a load from ${threshold}.`),
  ];
}

function wholeSet({ queries, threshold, left_out, problem }, isEdited, path, pick) {
  if (problem) return h("p", { class: "soft" }, problem, " ", link("queries", { path }, "Open the query editor"));
  const isRight = (row, text) => row[text] >= threshold === row.should_trigger;
  const right = (text) => `${queries.filter((row) => isRight(row, text)).length} of ${queries.length}`;
  const state = (row) => {
    if (isRight(row, "edited")) return isRight(row, "saved") ? null : ["fixed", "good"];
    return isRight(row, "saved") ? ["broke", "bad"] : [row.should_trigger ? "missed" : "false load", "warn"];
  };
  const moved = (row) => Number(isRight(row, "saved") !== isRight(row, "edited"));
  const telling = queries.filter(state).sort((one, other) => moved(other) - moved(one));
  const item = (row) =>
    h("li", {}, tag(...state(row)), h("button", { class: "pick text", onclick: () => pick(row.query) }, row.query));
  return [
    h(
      "p",
      {},
      isEdited ? `${right("edited")} right as edited, and ${right("saved")} as saved.` : `${right("saved")} right.`,
      left_out > 0 && ` The other ${format.queries(left_out)} are left out here.`,
    ),
    paged(telling, 12, (some) => h("ul", { class: "plain picks" }, some.map(item))),
    isEdited && h("p", {}, link("start", { path, kind: "eval", edited: true }, "Measure this text on a client")),
  ];
}

function onClient(service, signal, subject, description, query) {
  const clients = service.clients.filter((name) => name !== "offline");
  if (clients.length === 0) {
    const text =
      "This server has no agent client. Install one, such as Claude Code, and start the server again. " +
      "For a model's estimate with no key, start it with `--client local`.";
    return { element: h("p", { class: "soft" }, prose(text)), refresh() {} };
  }
  const client = clientSelect(clients);
  // Every other client has a default model.
  const needsModel = () => client.value === "openai";
  const model = h("input", { type: "text" });
  const modelField = h("p", { hidden: !needsModel() }, field("Model", model));
  const outcome = h("div");
  const request = () =>
    query.value.trim() && description.value.trim()
      ? {
          ...subject,
          kind: "eval",
          client: needsModel() ? `openai:${model.value.trim()}` : client.value,
          description: description.value,
          queries: [{ query: query.value, should_trigger: true }],
          one_label: true,
        }
      : null;
  const started = ({ id }) =>
    fill(
      outcome,
      watch(id, signal, (run) => fill(outcome, answer(run))),
    );
  const gate = costGate({ label: "Try it on this client", request, started });
  client.addEventListener("input", () => (modelField.hidden = !needsModel()));
  for (const control of [client, model]) control.addEventListener("input", gate.refresh);
  return {
    element: [
      field("Client", client, "The skill is installed alone, with the description above."),
      modelField,
      gate.element,
      outcome,
    ],
    refresh: gate.refresh,
  };
}

function answer({ result, error }) {
  if (error) return failure(error);
  const {
    client,
    queries: [{ query, triggered, not_triggered, unknown, instead, probability }],
  } = result.results[0];
  const isEstimate = typeof probability === "number";
  const outcome = isEstimate
    ? `${triggered ? "Would load" : "Would not load"}, with a probability of ${probability.toFixed(2)} that it is wanted,`
    : `Loaded in ${triggered} of ${format.count(triggered + not_triggered, "trial")}`;
  return h(
    "div",
    { class: "banner", role: "status" },
    h(
      "p",
      {},
      h("strong", {}, outcome),
      ` on ${format.clientLabel(client)}`,
      unknown > 0 && `, with ${unknown} unknown`,
      ".",
    ),
    isEstimate && h("p", { class: "soft" }, "This is a local model's estimate, and not an agent's behaviour."),
    h("p", { class: "soft text" }, `Query: ${query}`),
    h("p", { class: "soft clamp" }, `Description: ${result.skill.description}`),
    !isEstimate && instead.map((line) => h("p", { class: "soft text" }, `Instead it ${line}`)),
  );
}
