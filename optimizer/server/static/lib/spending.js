// The way to start a job: choose a client, see the most that it can cost, and only then agree.

import { post } from "./api.js";
import { debounced, fill, h } from "./dom.js";
import { actionButton, failure, link, notices, select } from "./parts.js";
import * as format from "./format.js";

export function clientSelect(clients) {
  return select(
    clients.map((spec) => [spec, format.clientName(spec)]),
    clients[0],
  );
}

/**
 * Shows the plan of `request()`, and a button that queues that very request. Call `refresh` after any change.
 * While `request()` gives null, the text `incomplete` is shown. `mendLink` is offered where there is no plan, and
 * `beside` stands next to the button. Unless the request says otherwise, the job reads the settings file, as a command does.
 */
export function costGate({ label, request, started, incomplete = "", mendLink = null, beside = null }) {
  const cost = h("div", { class: "cost", role: "status" });
  const problem = h("div");
  let planned = null;
  let version = 0;
  const running = (id) =>
    h(
      "p",
      { class: "banner", role: "status" },
      "An equal run is already queued or running, and no second one is started beside it. ",
      link("run", { id }, "Open that run"),
    );
  const start = async () => {
    const run = await post("/start", planned);
    if (run.is_new) started(run);
    else fill(problem, running(run.id));
  };
  const button = actionButton(label, problem, start, "primary");
  const load = async () => {
    const [given, mine] = [request(), version];
    if (!given) return;
    const asked = { settings_file: true, ...given };
    try {
      const plan = await post("/plan", asked);
      const { lines, limits, terms, equal_run } = await post("/plan/words", { request: asked, plan });
      if (mine !== version) return;
      planned = { request: asked, plan, terms };
      fill(problem, equal_run && running(equal_run));
      button.disabled = false;
      fill(
        cost,
        lines.map((line) => h("p", {}, line)),
        notices(plan.notices),
        Boolean(limits) && h("p", {}, limits),
      );
    } catch (error) {
      if (mine === version)
        fill(cost, failure(error, h("button", { type: "button", onclick: refresh }, "Try again"), mendLink));
    }
  };
  const loadSoon = debounced(load, 300);
  const refresh = () => {
    version += 1;
    button.disabled = true;
    fill(problem);
    fill(cost, h("p", { class: "soft" }, request() ? "Working out the cost…" : incomplete));
    loadSoon();
  };
  refresh();
  return { element: h("div", {}, cost, problem, h("p", { class: "actions" }, button, beside)), refresh };
}
