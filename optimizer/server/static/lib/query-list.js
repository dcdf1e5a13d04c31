// The rows of the query editor, and their keys.

import { fill, h, isTyping } from "./dom.js";
import { tag } from "./parts.js";
import { blank, isChanged } from "./query-edits.js";

const PAGE = 100;
const SPEAKERS = { user: "User", assistant: "Assistant" };

export const earlierTurn = ({ role, content }) => h("p", { class: "soft text" }, `${SPEAKERS[role]}: ${content}`);
const CONTROLS = "button, input, textarea";

export const KEYS = {
  "↑ ↓": "move",
  a: "accept",
  t: "relabel",
  e: "edit",
  g: "group",
  s: "expected skill",
  h: "earlier turns",
  x: "remove or restore",
  n: "new",
  Esc: "back to the row",
};

function labelOf(row) {
  return row.should_trigger ? "Should trigger" : "Should not";
}

function realTag(row) {
  return row.real && tag("real request", "warn");
}

/** A query that is only shown. */
export function shown(row) {
  const facts = [
    !row.should_trigger && row.expected_skill && `expected skill: ${row.expected_skill}`,
    row.group && `group: ${row.group}`,
    row.unreviewed && "unreviewed",
  ].filter(Boolean);
  return [
    row.history.map(earlierTurn),
    h(
      "p",
      { class: "text" },
      [tag(labelOf(row), row.should_trigger ? "good" : ""), " ", row.text, " ", realTag(row)],
      facts.length > 0 && h("span", { class: "soft" }, ` (${facts.join(", ")})`),
    ),
  ];
}

export class QueryList {
  /** `changed` is called after each edit of `rows`, which is edited in place. */
  constructor(rows, changed) {
    this.rows = rows;
    this.changed = changed;
    this.element = h("div");
  }

  filter(keep) {
    /** The rows that the list has, in its order, including those that wait behind "Show more". */
    this.listed = this.rows.filter(keep);
    this.list = h("ul", { class: "queries", "aria-label": "Queries" });
    this.more = h("button", { onclick: () => this.showMore() }, "Show more");
    this.none = h("p", { class: "soft", hidden: this.listed.length > 0 || !this.rows.length }, "No query matches.");
    fill(this.element, this.list, this.none, this.more);
    this.showMore();
  }

  showMore() {
    const count = this.list.children.length;
    this.list.append(...this.listed.slice(count, count + PAGE).map((row) => this.item(row)));
    this.more.hidden = this.listed.length <= count + PAGE;
    if (!this.list.querySelector("li[tabindex='0']")) this.select(this.list.firstElementChild);
  }

  add(shouldTrigger = true) {
    const row = blank(shouldTrigger);
    const item = this.item(row);
    this.rows.push(row);
    this.listed.splice(this.list.children.length, 0, row);
    this.list.append(item);
    this.none.hidden = true;
    item.querySelector("textarea").focus();
  }

  get place() {
    return [...this.list.children].findIndex((item) => item.tabIndex === 0);
  }

  /** The name of the text field that is being typed in, and where in it. */
  get caret() {
    const field = document.activeElement;
    if (!this.list.contains(field) || !field.matches("input, textarea")) return null;
    return { name: field.ariaLabel, at: field.selectionStart };
  }

  focus(place = this.place, caret = null) {
    while (place >= this.list.children.length && !this.more.hidden) this.showMore();
    const item = this.list.children[Math.max(0, Math.min(place, this.list.children.length - 1))];
    const field = caret && item?.querySelector(`[aria-label="${caret.name}"]`);
    (field || item)?.focus();
    field?.setSelectionRange(caret.at, caret.at);
  }

  /** Only the selected row's controls take Tab, so that a long list is one stop on the way to the next button. */
  select(item) {
    for (const each of this.list.querySelectorAll("[tabindex='0']")) each.tabIndex = -1;
    if (item) for (const each of [item, ...item.querySelectorAll(CONTROLS)]) each.tabIndex = 0;
  }

  item(row) {
    const edit = (values) => {
      Object.assign(row, values);
      paint();
      this.changed();
    };
    const setTurns = (history) => {
      edit({ history });
      fill(turns, earlierTurns(row, edit, setTurns));
      item.focus();
      this.select(item);
    };
    const actions = {
      t: () => edit({ should_trigger: !row.should_trigger, unreviewed: false }),
      a: () => (edit({ unreviewed: false }), this.focus(this.place + 1)),
      x: () => edit({ removed: !row.removed }),
      e: () => text.focus(),
      g: () => (group.focus(), group.select()),
      s: () => (instead.focus(), instead.select()),
      h: () => {
        setTurns([...row.history, ...Object.keys(SPEAKERS).map((role) => ({ role, content: "" }))]);
        turns.querySelectorAll("textarea")[row.history.length - 2].focus();
      },
      n: () => this.add(row.should_trigger),
      j: () => this.focus(this.place + 1),
      k: () => this.focus(this.place - 1),
    };
    Object.assign(actions, { ArrowDown: actions.j, ArrowUp: actions.k, Delete: actions.x });
    const input = (name, attributes) => {
      const oninput = (event) => edit({ [name]: event.target.value });
      return h("input", { tabindex: -1, value: row[name], title: attributes["aria-label"], oninput, ...attributes });
    };
    const label = h("button", { tabindex: -1, title: "Change the label", onclick: actions.t });
    const turns = h("div", {}, earlierTurns(row, edit, setTurns));
    const text = textBox("Query", "What a user would type", row.text, (value) => edit({ text: value }));
    const remarks = h("p", { class: "soft" });
    const instead = input("expected_skill", {
      list: "expected-skills",
      "aria-label": "Expected skill",
      placeholder: "expected skill",
    });
    const group = input("group", { list: "groups", "aria-label": "Group", placeholder: "no group" });
    const accept = h("button", { tabindex: -1, class: "accept", onclick: actions.a }, "Accept");
    const quiet = { tabindex: -1, class: "quiet" };
    const talk = h("button", { ...quiet, title: "Add earlier turns", onclick: actions.h }, "+ Turns");
    const remove = h("button", { ...quiet, onclick: actions.x });
    // Only Esc leaves a text field, so that what is typed after Enter is still text.
    const actionFor = (event) => {
      const isEnter = event.key === "Enter" && !event.shiftKey && !event.isComposing;
      if (!event.target.matches("input, textarea")) {
        return !isTyping(event) && actions[isEnter && event.target === item ? "e" : event.key];
      }
      if (event.key === "Escape") return () => item.focus();
      return isEnter && event.target === text && !row.base && (row.text.trim() ? actions.n : actions.e);
    };
    const onkeydown = (event) => {
      const action = actionFor(event);
      if (!action) return;
      event.preventDefault();
      action();
    };
    const item = h(
      "li",
      { tabindex: -1, onkeydown, onfocusin: () => this.select(item) },
      label,
      h("div", { class: "said" }, turns, text, remarks),
      h("span", { class: "instead" }, "→", instead),
      group,
      h("span", { class: "row-actions" }, accept, talk, remove),
    );
    const paint = () => {
      label.textContent = labelOf(row);
      label.className = row.should_trigger ? "label yes" : "label no";
      remove.textContent = row.removed ? "Restore" : "Remove";
      accept.hidden = !row.unreviewed || row.removed;
      instead.disabled = row.should_trigger;
      fill(remarks, realTag(row), consequence(row));
      item.classList.toggle("removed", row.removed);
      item.classList.toggle("changed", isChanged(row));
      const states = [row.unreviewed && "unreviewed", row.removed && "removed"].filter(Boolean);
      item.ariaLabel = [`${label.textContent}: ${row.text}`, ...states].join(", ");
    };
    paint();
    return item;
  }
}

/** What an edit does to the parts of a row that are not in view. */
function consequence({ removed, other_fields = "{}", should_trigger, expected_skill }) {
  const others = Object.keys(JSON.parse(other_fields));
  if (removed) return others.length > 0 && ` The row's other fields are removed with it: ${others.join(", ")}.`;
  const waits = should_trigger && !["", "none"].includes(expected_skill);
  return waits && ` Its expected skill, ${expected_skill}, returns if you relabel it.`;
}

function textBox(name, placeholder, value, changed) {
  const oninput = (event) => changed(event.target.value);
  return h("textarea", { tabindex: -1, rows: 1, "aria-label": name, placeholder, oninput }, value);
}

/** A turn of the user's and its reply come and go together, as a client can be given no other order. */
function earlierTurns(row, edit, setTurns) {
  return row.history.map(({ role, content }, place) => {
    const reword = (value) => edit({ history: row.history.with(place, { role, content: value }) });
    const onclick = () => setTurns(row.history.toSpliced(place - 1, 2));
    return h(
      "div",
      { class: "turn soft" },
      h("strong", {}, SPEAKERS[role]),
      textBox(`Turn ${place + 1}, ${role}`, `What the ${role} said before`, content, reword),
      role === "assistant" &&
        h("button", { tabindex: -1, class: "quiet", "aria-label": "Remove these two turns", onclick }, "×"),
    );
  });
}
