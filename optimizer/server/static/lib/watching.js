// A job's progress, live, until it ends.

import { address, get, post, runPath } from "./api.js";
import { fill, h } from "./dom.js";
import { actionButton, prose } from "./parts.js";

export function isActive({ status }) {
  return status === "queued" || status === "running";
}

/** A box that follows the run, and calls `ended` with it. It stops listening when `signal` aborts. */
export function watch(id, signal, ended) {
  const line = h("p", { role: "status" }, "Waiting for its turn…");
  const bar = h("progress", { "aria-label": "Progress" });
  const notes = h("div", { class: "soft" });
  const problem = h("div");
  const events = new EventSource(address(`${runPath(id)}/events`));
  const lost = () => (line.textContent = "The server does not answer. The run is kept: reload once it is back.");
  signal.addEventListener("abort", () => events.close());
  events.addEventListener("progress", ({ data }) => {
    const { status, progress, notes: said } = JSON.parse(data);
    line.textContent = status === "queued" ? "Waiting for its turn…" : "Running…";
    if (progress?.total) {
      line.textContent = `${progress.phase}: ${progress.done} of ${progress.total}`;
      Object.assign(bar, { max: progress.total, value: progress.done });
    }
    fill(
      notes,
      said.map((note) => h("p", {}, prose(note))),
    );
  });
  events.addEventListener("error", lost);
  events.addEventListener("end", () => {
    events.close();
    get(runPath(id)).then(ended, lost);
  });
  const cancel = actionButton("Cancel", problem, () => post(`${runPath(id)}/cancel`));
  return h(
    "div",
    {},
    line,
    bar,
    notes,
    problem,
    h("p", { class: "actions" }, cancel, h("span", { class: "soft" }, "Finished trials are kept.")),
  );
}
