// The rows of the query editor, and their keys.

import { fill, h, isTyping } from "./dom.js";
import { blank, isChanged } from "./query-edits.js";

const PAGE = 100;

export const KEYS = {
  "↑ ↓": "move",
  a: "accept",
  t: "relabel",
  e: "edit",
  g: "group",
  x: "remove or restore",
  n: "new",
  Esc: "back to the row",
};

/** They are edited in the file, and no edit here changes them. */
function earlierTurns({ history = [] }) {
  return history.map(({ role, content }) =>
    h("p", { class: "soft text" }, h("strong", {}, role === "user" ? "User: " : "Assistant: "), content),
  );
}

export class QueryList {
  /** `changed` is called after each edit of `rows`, which is edited in place. */
  constructor(rows, changed) {
    this.rows = rows;
    this.changed = changed;
    this.element = h("div");
    this.filter(() => true);
  }

  filter(keep) {
    this.waiting = this.rows.filter(keep);
    this.list = h("ul", { class: "queries", "aria-label": "Queries" });
    this.more = h("button", { onclick: () => this.showMore() }, "Show more");
    this.none = h("p", { class: "soft", hidden: this.waiting.length > 0 || !this.rows.length }, "No query matches.");
    fill(this.element, this.list, this.none, this.more);
    this.showMore();
  }

  showMore() {
    this.list.append(...this.waiting.splice(0, PAGE).map((row) => this.item(row)));
    this.more.hidden = this.waiting.length === 0;
    if (!this.list.querySelector("li[tabindex='0']")) this.select(this.list.firstElementChild);
  }

  add(shouldTrigger = true) {
    const row = blank(shouldTrigger);
    const item = this.item(row);
    this.rows.push(row);
    this.list.append(item);
    this.none.hidden = true;
    item.querySelector("textarea").focus();
  }

  get place() {
    return [...this.list.children].findIndex((item) => item.tabIndex === 0);
  }

  focus(place = this.place) {
    while (place >= this.list.children.length && this.waiting.length) this.showMore();
    this.list.children[Math.max(0, Math.min(place, this.list.children.length - 1))]?.focus();
  }

  /** Only the selected row's controls take Tab, so that a long list is one stop on the way to the next button. */
  select(item) {
    for (const each of this.list.querySelectorAll("[tabindex='0']")) each.tabIndex = -1;
    if (item) for (const each of [item, ...item.querySelectorAll("button, input, textarea")]) each.tabIndex = 0;
  }

  item(row) {
    const edit = (values) => {
      Object.assign(row, values);
      paint();
      this.changed();
    };
    const actions = {
      t: () => edit({ should_trigger: !row.should_trigger, unreviewed: false }),
      a: () => (edit({ unreviewed: false }), this.focus(this.place + 1)),
      x: () => edit({ removed: !row.removed }),
      e: () => text.focus(),
      g: () => (group.focus(), group.select()),
      n: () => this.add(row.should_trigger),
      j: () => this.focus(this.place + 1),
      k: () => this.focus(this.place - 1),
    };
    Object.assign(actions, { ArrowDown: actions.j, ArrowUp: actions.k, Delete: actions.x });
    const label = h("button", { tabindex: -1, title: "Change the label", onclick: actions.t });
    const text = h(
      "textarea",
      {
        tabindex: -1,
        rows: 1,
        "aria-label": "Query",
        placeholder: "What a user would type",
        oninput: () => edit({ text: text.value }),
      },
      row.text,
    );
    const group = h("input", {
      tabindex: -1,
      value: row.group,
      list: "groups",
      "aria-label": "Group",
      placeholder: "no group",
      oninput: () => edit({ group: group.value }),
    });
    const accept = h("button", { tabindex: -1, class: "accept", onclick: actions.a }, "Accept");
    const remove = h("button", { tabindex: -1, class: "quiet", onclick: actions.x });
    const onkeydown = (event) => {
      const done = event.key === "Escape" || (event.key === "Enter" && !event.shiftKey && !event.isComposing);
      const inField = event.target === text || event.target === group;
      const opens = event.key === "Enter" && event.target === item;
      const action = inField ? done && (() => item.focus()) : !isTyping(event) && actions[opens ? "e" : event.key];
      if (!action) return;
      event.preventDefault();
      action();
    };
    const item = h(
      "li",
      { tabindex: -1, onkeydown, onfocusin: () => this.select(item) },
      label,
      h("div", { class: "said" }, earlierTurns(row), text),
      group,
      h("span", { class: "row-actions" }, accept, remove),
    );
    const paint = () => {
      label.textContent = row.should_trigger ? "Should trigger" : "Should not";
      label.className = row.should_trigger ? "label yes" : "label no";
      remove.textContent = row.removed ? "Restore" : "Remove";
      accept.hidden = !row.unreviewed || row.removed;
      item.classList.toggle("removed", row.removed);
      item.classList.toggle("changed", isChanged(row));
      const states = [row.unreviewed && "unreviewed", row.removed && "removed"].filter(Boolean);
      item.ariaLabel = [`${label.textContent}: ${row.text}`, ...states].join(", ");
    };
    paint();
    return item;
  }
}
