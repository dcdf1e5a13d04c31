// The way to start a job: choose a client, see the most that it can cost, and only then agree.

import { post } from "./api.js";
import { debounced, fill, h } from "./dom.js";
import { actionButton, failure, select } from "./parts.js";
import * as words from "./words.js";

export function clientSelect(clients) {
  return select(
    clients.map((spec) => [spec, words.clientName(spec)]),
    clients[0],
  );
}

/**
 * Shows the plan of `request()`, and a button that queues that very request. Call `refresh` after any change.
 * `request()` gives null while the form is incomplete. `mendLink` is offered where there is no plan.
 */
export function costGate({ service, label, request, started, mendLink = null }) {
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
      if (mine !== version) return;
      planned = asked;
      button.disabled = false;
      fill(
        cost,
        planLines(plan, service).map((line) => h("p", {}, line)),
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

function planLines(plan, service) {
  if (!plan.max_trials && !plan.max_writer_calls)
    return [[h("strong", {}, "Free."), " No paid trial and no writer call."]];
  const caps = [
    words.count(service.max_trials, "trial"),
    service.max_cost !== null && words.dollars(service.max_cost),
  ].filter(Boolean);
  return [
    ...plan.clients
      .filter((each) => each.max_trials)
      .map(({ client, max_trials, max_usd }) => [
        h("strong", {}, `At most ${words.count(max_trials, "paid trial")}`),
        ` on ${words.clientName(client)}, with the control and before retries; `,
        max_usd ? h("strong", {}, `about ${words.dollars(max_usd)}`) : "the price is not known until a run reports one",
        ".",
      ]),
    plan.max_writer_calls > 0 && `At most ${words.count(plan.max_writer_calls, "writer call")}.`,
    h("span", { class: "soft" }, `This server stops a run at ${caps.join(" or ")}.`),
  ].filter(Boolean);
}
