// The way to start a job: choose a client, see the most that it can cost, and only then agree.

import { post } from "./api.js";
import { debounced, fill, h } from "./dom.js";
import { actionButton, failure, notices, select } from "./parts.js";
import * as format from "./format.js";

export function clientSelect(clients) {
  return select(
    clients.map((spec) => [spec, format.clientName(spec)]),
    clients[0],
  );
}

/**
 * Shows the plan of `request()`, and a button that queues that very request. Call `refresh` after any change.
 * `request()` gives null while the form is incomplete. `mendLink` is offered where there is no plan.
 */
export function costGate({ label, request, started, mendLink = null }) {
  const cost = h("div", { class: "cost", role: "status" });
  const problem = h("div");
  let planned = null;
  let version = 0;
  const start = async () => started(await post("/runs", planned));
  const button = actionButton(label, problem, start, "primary");
  const load = async () => {
    const [asked, mine] = [request(), version];
    if (!asked) return;
    try {
      const plan = await post("/plan", asked);
      const { lines, limits } = await post("/plan/words", { plan });
      if (mine !== version) return;
      planned = asked;
      button.disabled = false;
      fill(
        cost,
        lines.map((line) => h("p", {}, line)),
        notices(plan.notices),
        Boolean(limits) && h("p", { class: "soft" }, limits),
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
    fill(cost, request() && h("p", { class: "soft" }, "Working out the cost…"));
    loadSoon();
  };
  refresh();
  return { element: h("div", {}, cost, problem, h("p", {}, button)), refresh };
}
