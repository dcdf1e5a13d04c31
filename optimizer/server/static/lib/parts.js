// Pieces that several pages show.

import { fill, h, route } from "./dom.js";

/** Text in which `backticks` mark code, as the server's messages do. */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((piece, place) => (place % 2 ? h("code", {}, piece) : piece));
}

export function tag(text, tone = "") {
  return h("span", { class: `tag ${tone}` }, text);
}

export function section(title, ...content) {
  return h("section", {}, h("h2", {}, title), content);
}

export function link(page, params, text, kind = null) {
  return h("a", { href: route(page, params), class: kind }, text);
}

export function field(label, control, hint = null) {
  return h("label", { class: "field" }, label, control, hint && h("span", { class: "soft" }, hint));
}

/** `options` is pairs of a value and its label. */
export function select(options, chosen, attributes = {}) {
  const items = options.map(([value, label]) => h("option", { value, selected: value === chosen }, label));
  return h("select", attributes, items);
}

export function table(headings, rows) {
  return h(
    "div",
    { class: "scroll", tabindex: 0 },
    h(
      "table",
      {},
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          headings.map((text) => h("th", { scope: "col" }, text)),
        ),
      ),
      h(
        "tbody",
        {},
        rows.map((cells) =>
          h(
            "tr",
            {},
            cells.map((cell) => h("td", {}, cell)),
          ),
        ),
      ),
    ),
  );
}

/** Shows `size` items through `draw`, and more on request. */
export function paged(items, size, draw) {
  const box = h("div");
  const show = (shown) => {
    const more = h("button", { onclick: () => show(shown + size) }, `Show more (${items.length - shown} left)`);
    return fill(box, draw(items.slice(0, shown)), items.length > shown && h("p", {}, more));
  };
  return show(size);
}

export function empty(title, text, ...actions) {
  return h(
    "section",
    { class: "empty" },
    h("h2", {}, title),
    h("p", { class: "soft" }, prose(text)),
    actions.length > 0 && h("p", { class: "actions" }, actions),
  );
}

/** An error from the server, or a failed run's. */
export function failure({ message, next_step = "" }, ...actions) {
  // The server's message ends with its next step.
  const cause = next_step && message.endsWith(next_step) ? message.slice(0, -next_step.length) : message;
  return h(
    "div",
    { class: "banner bad", role: "alert" },
    h("p", {}, h("strong", {}, prose(cause))),
    Boolean(next_step) && h("p", {}, prose(next_step)),
    actions.length > 0 && h("p", { class: "actions" }, actions),
  );
}

export function notices(list) {
  return list.map(({ message, next_step, evidence }) =>
    h(
      "div",
      { class: "notice" },
      h("p", {}, prose(message), " ", h("span", { class: "soft" }, prose(next_step))),
      evidence.length > 0 &&
        h(
          "details",
          {},
          h("summary", {}, "Which"),
          h(
            "ul",
            {},
            evidence.map((line) => h("li", { class: "text" }, line)),
          ),
        ),
    ),
  );
}

/** A box that says what it waits for, and then holds what `load` gives, or why that failed. */
export function later(waiting, load) {
  const box = h("div", {}, h("p", { class: "soft" }, waiting));
  load().then(
    (content) => fill(box, content),
    (error) => fill(box, failure(error)),
  );
  return box;
}

/** A button that cannot be pressed twice at once. Where `action` fails, `report` shows why. */
export function actionButton(text, report, action, kind = null) {
  const button = h("button", { type: "button", class: kind }, text);
  button.addEventListener("click", async () => {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    fill(report);
    await action().catch((error) => fill(report, failure(error)));
    button.ariaBusy = null;
  });
  return button;
}

/** Generated HTML. The server's headers sandbox it too, and forbid it the network. */
export function sandboxed(title, src, kind) {
  return h("iframe", { sandbox: true, src, title, class: kind });
}

const SKILL_TABS = { skill: "Overview", queries: "Queries", offers: "Real requests", try: "Try", start: "Start a run" };

export function skillHeader(skill, current) {
  const tabs = Object.entries(SKILL_TABS).map(([page, text]) =>
    h("a", { href: route(page, { path: skill.path }), "aria-current": page === current && "page" }, text),
  );
  return [
    h("h1", {}, skill.name),
    skill.path !== skill.name && h("p", { class: "soft" }, h("code", {}, skill.path)),
    h("nav", { class: "tabs", "aria-label": "This skill" }, tabs),
  ];
}

/** `keys` maps each key to what it does. */
export function shortcuts(keys) {
  const items = Object.entries(keys).map(([key, text]) => h("span", {}, h("kbd", {}, key), ` ${text}`));
  return h("p", { class: "keys soft" }, items);
}
