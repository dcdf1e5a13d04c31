// Shows the page that the address names. A page is a module with `area` and `render(params, signal)`.

import { ApiError } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { failure } from "./lib/parts.js";
import * as catalog from "./pages/catalog.js";
import * as offers from "./pages/offers.js";
import * as queries from "./pages/queries.js";
import * as review from "./pages/review.js";
import * as run from "./pages/run.js";
import * as runs from "./pages/runs.js";
import * as skill from "./pages/skill.js";
import * as skills from "./pages/skills.js";
import * as start from "./pages/start.js";
import * as trying from "./pages/try.js";

const PAGES = new Map(
  Object.entries({ "": skills, skill, queries, try: trying, start, runs, run, catalog, review, offers }),
);
const main = document.querySelector("main");
let leaving = null;

async function show() {
  const isFirst = !leaving;
  leaving?.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const [, name, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const page = PAGES.get(name);
  for (const link of document.querySelectorAll("[data-area]")) {
    link.ariaCurrent = link.dataset.area === page?.area ? "page" : null;
  }
  // The old page stays in view while the new one loads, but its controls belong to the old address.
  const focusedId = document.activeElement.id;
  main.ariaBusy = "true";
  main.inert = true;
  const content = await build(page, new URLSearchParams(query), signal);
  if (signal.aborted) return;
  main.replaceChildren(h("div", {}, content));
  main.ariaBusy = null;
  main.inert = false;
  document.title = `${main.querySelector("h1").textContent} · optimize-description`;
  window.scrollTo(0, 0);
  const wanted = document.getElementById(focusedId) ?? main.querySelector("[data-focus]");
  if (wanted || !isFirst) (wanted ?? main).focus({ preventScroll: true });
}

async function build(page, params, signal) {
  try {
    if (!page) throw new ApiError(404, "There is no such page.", "Check the address.");
    return await page.render(params, signal);
  } catch (error) {
    return [
      h("h1", {}, "This page cannot be shown"),
      failure(error),
      h("p", { class: "actions" }, h("button", { onclick: show }, "Try again"), h("a", { href: "#/" }, "All skills")),
    ];
  }
}

window.addEventListener("hashchange", show);
show();
