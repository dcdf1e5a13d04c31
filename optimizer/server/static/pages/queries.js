// The query editor.

import { get, put } from "../lib/api.js";
import { fill, h, isTyping, route } from "../lib/dom.js";
import { dropDraft, keepDraft, readDraft } from "../lib/drafts.js";
import { actionButton, failure, later, link, notices, paged, section, select, shortcuts, skillHeader } from "../lib/parts.js";
import { isChanged, opened, toSave, wording } from "../lib/query-edits.js";
import { KEYS, QueryList, shown } from "../lib/query-list.js";
import { merge } from "../lib/query-merge.js";
import * as format from "../lib/format.js";

export const area = "skills";

const FILTERS = {
  "All queries": () => true,
  Unreviewed: (row) => row.unreviewed,
  "Real requests": (row) => row.real,
  "Should trigger": (row) => row.should_trigger,
  "Should not": (row) => !row.should_trigger,
};

export async function render(params, signal) {
  const set = await firstWithMatch(params);
  const editor = new Editor(set, params.get("filter"));
  document.addEventListener("keydown", (event) => editor.onKey(event), { signal });
  return [skillHeader(set.skill, "queries"), editor.element];
}

/** The file that the address names, or else the first with a query that its filter lets through. */
async function firstWithMatch(params) {
  const read = (file) => get("/queries", { skill: params.get("path"), file });
  const first = await read(params.get("file"));
  const matches = FILTERS[params.get("filter")];
  for (const file of matches && !params.has("file") ? first.files : []) {
    const set = file === first.file ? first : await read(file);
    if (set.rows.some(matches)) return set;
  }
  return first;
}

class Editor {
  constructor(set, filter) {
    this.element = h("div");
    /** What must be read or decided before a save. It is at the top of the page. */
    this.warnings = h("div");
    this.messages = h("div");
    this.status = h("span", { class: "soft grow", role: "status" });
    this.tally = h("p", { class: "soft" });
    this.saveButton = actionButton("Save", this.messages, () => this.save(!this.set.in_place), "primary");
    this.discardButton = actionButton("Discard edits", this.messages, () => this.discard());
    this.acceptButton = h("button", { onclick: () => this.acceptListed() });
    const oninput = () => this.filter();
    const names = Object.keys(FILTERS).map((name) => [name, name]);
    this.search = h("input", { type: "search", class: "grow", placeholder: "Filter", "aria-label": "Filter", oninput });
    this.kind = select(names, filter, { "aria-label": "Show", oninput });
    const draft = readDraft(draftKey(set));
    this.open(set, draft?.rows, draft?.hash);
    if (draft && draft.hash !== set.hash) this.showConflict();
  }

  /** `hash` is that of the version which `rows` were made from. */
  open(set, rows = opened(set.rows), hash = set.hash) {
    Object.assign(this, { set, rows, hash });
    this.list = new QueryList(rows, () => this.changed());
    this.central = h("div");
    const hasRows = rows.length + set.central.rows.length > 0;
    const add = h("button", { onclick: () => this.list.add() }, "Add a query");
    this.body = h(
      "div",
      {},
      h(
        "section",
        {},
        this.fileLine(),
        this.tally,
        hasRows && h("div", { class: "actions" }, this.search, this.kind),
        rows.length > 0 && shortcuts({ ...KEYS, "Ctrl+S": "save" }),
        this.list.element,
        suggestions("groups", set.rows, "group"),
        suggestions("expected-skills", [...set.rows, { expected_skill: "none" }], "expected_skill"),
        h("p", { class: "actions" }, add, this.acceptButton),
      ),
      h(
        "div",
        { class: "dock" },
        this.messages,
        h("div", { class: "actions" }, this.status, this.discardButton, this.saveButton),
      ),
    );
    fill(this.warnings);
    fill(
      this.element,
      set.notices.length > 0 && h("div", { class: "banner warn", role: "note" }, notices(set.notices)),
      this.warnings,
      this.body,
      set.central.rows.length > 0 && section("Central data", centralLine(set.central), this.central),
      set.rows.length + set.central.rows.length > 0 &&
        section(
          "What weakens the saved set",
          later("Reading the set…", () => audit(set)),
        ),
    );
    this.saveButton.textContent = set.in_place ? "Save" : "Save to a copy";
    this.filter();
  }

  fileLine() {
    const { skill, file, files, rows, central } = this.set;
    const onchange = (event) => (location.hash = this.address(event.target.value));
    const mark = (path) => (path !== file && readDraft(draftKey({ original: path })) ? " (unsaved edits)" : "");
    const choices = files.map((path) => [path, path.replace(`${skill.path}/`, "") + mark(path)]);
    if (rows.length > 0 || files.length > 1) {
      return h("h2", {}, files.length > 1 ? select(choices, file, { "aria-label": "File", onchange }) : choices[0][1]);
    }
    const name = h("code", {}, choices[0][1]);
    if (central.rows.length > 0) {
      return [
        h("h2", {}, `${format.queries(central.rows.length)} in central data`),
        h("p", {}, "They are listed below. Any that you add here are saved in ", name, ", and are read with them."),
      ];
    }
    return [
      h("h2", {}, "No queries yet"),
      h(
        "p",
        {},
        "Add about ten requests that should load this skill, and ten near misses that should not. ",
        ["They are saved in ", name, "."],
      ),
      h(
        "p",
        {},
        ["Or choose ", link("start", { path: skill.path, kind: "optimize" }, "Optimize"), " with an agent client. "],
        "Its model then drafts them before the search, and you can review them here.",
      ),
    ];
  }

  address(file) {
    const filter = this.kind.selectedIndex > 0 && this.kind.value;
    return route("queries", { path: this.set.skill.path, file, filter });
  }

  /** Lists the rows that match the filter, and `also`. */
  filter(also = null) {
    const wanted = this.search.value.toLowerCase();
    const words = (row) => [row.text, row.group, row.expected_skill, ...row.history.map((turn) => turn.content)];
    const matches = (row) => FILTERS[this.kind.value](row) && words(row).join(" ").toLowerCase().includes(wanted);
    this.list.filter((row) => row === also || matches(row));
    const central = this.set.central.rows.filter(matches);
    const draw = (rows) =>
      h(
        "ul",
        { class: "plain central", "aria-label": "Central data" },
        rows.map((row) => h("li", {}, shown(row))),
      );
    fill(this.central, central.length ? paged(central, 100, draw) : h("p", { class: "soft" }, "No query matches."));
    this.changed();
  }

  changed() {
    this.messages.querySelector(".notice")?.remove(); // It was about the last save.
    const edits = this.rows.filter(isChanged).length;
    if (edits) keepDraft(draftKey(this.set), { hash: this.hash, rows: this.rows });
    else dropDraft(draftKey(this.set));
    const kept = toSave(this.rows);
    const [positives, drafts] = ["should_trigger", "unreviewed"].map((name) => kept.filter((row) => row[name]).length);
    this.tally.textContent =
      `${positives} should trigger, ${kept.length - positives} should not.` +
      (drafts ? ` A model labelled ${drafts} that you have not accepted yet.` : "");
    this.tally.hidden = kept.length === 0;
    const listed = this.listedDrafts().length;
    this.acceptButton.hidden = listed === 0;
    this.acceptButton.textContent = listed === drafts ? "Accept all" : `Accept the ${listed} in this list`;
    this.status.textContent = edits ? format.count(edits, "unsaved edit") : "No unsaved edits";
    this.saveButton.disabled = this.discardButton.disabled = edits === 0;
  }

  listedDrafts() {
    return this.list.listed.filter((row) => row.unreviewed && !row.removed);
  }

  acceptListed() {
    const listed = new Set(this.list.listed);
    for (const row of this.listedDrafts()) row.unreviewed = false;
    this.list.filter((row) => listed.has(row));
    this.changed();
    this.saveButton.focus();
  }

  onKey(event) {
    const isBusy = this.body.hidden || this.body.inert;
    if (event.key === "s" && (event.ctrlKey || event.metaKey)) isBusy || this.saveButton.click();
    else if (isBusy || event.defaultPrevented || isTyping(event) || this.list.list.contains(event.target)) return;
    else if (event.key === "n") this.list.add();
    else if (event.key === "j" || event.key === "ArrowDown") this.list.focus();
    else return;
    event.preventDefault();
  }

  read(file = this.set.file) {
    return get("/queries", { skill: this.set.skill.path, file });
  }

  async save(may_copy) {
    const { skill, file } = this.set;
    const { place, caret, listed } = this.list;
    // Saving may move rows, so the focus follows the query, or else its nearest neighbour that stays.
    const near = [...listed.slice(Math.max(place, 0)), ...listed.slice(0, Math.max(place, 0)).reverse()];
    const current = near.find((row) => toSave([row]).length > 0);
    const focused = document.activeElement;
    // An edit made while the request is on its way would be lost when the saved rows are shown.
    this.body.inert = true;
    try {
      const edits = { skill: skill.path, file, hash: this.hash, rows: toSave(this.rows), may_copy };
      const saved = await put("/queries", edits);
      dropDraft(draftKey(this.set));
      history.replaceState(null, "", this.address(saved.file));
      this.open(await this.read(saved.file));
      const again = current && this.rows.find((row) => wording(row) === wording(current));
      this.filter(again);
      if (focused === this.search) focused.focus();
      else this.list.focus(this.list.listed.indexOf(again), current === listed[place] ? caret : null);
      this.status.textContent = `Saved to ${format.lastPart(saved.file)}`;
      // A new copy is announced at the top of the page.
      if (saved.notice && saved.file === file) fill(this.messages, notices([saved.notice]));
    } catch (error) {
      this.body.inert = false;
      focused.focus();
      if (error.status === 409) this.showConflict();
      else if (error.status === 428) this.warn(error, "Save to a copy", () => this.save(true));
      else throw error;
      this.warnings.querySelector("button").focus();
    }
  }

  async discard() {
    if (!confirm("Discard your unsaved edits?")) return;
    this.open(await this.read());
  }

  warn(error, button, action) {
    fill(this.warnings, failure(error, actionButton(button, this.messages, action)));
  }

  showConflict() {
    const conflict = {
      message: `${format.lastPart(this.set.original)} has changed on disk, so nothing was saved.`,
      next_step: "Your edits are still here.",
    };
    this.warn(conflict, "Put my edits on the new version", () => this.merge());
  }

  /** The unsaved edits stay as they are until every clash is settled, so a reload in between loses nothing. */
  async merge() {
    const newer = await this.read();
    const { rows, clashes } = merge(this.rows, newer.rows);
    const finish = () => {
      this.open(newer, rows);
      const said = "This is the new version with your edits, which are marked. Check them, then save.";
      fill(this.messages, rows.some(isChanged) && h("p", {}, said));
      this.saveButton.focus();
    };
    if (clashes.length === 0) return finish();
    const back = () => {
      this.body.hidden = false;
      this.showConflict();
    };
    this.body.hidden = true;
    fill(this.warnings, clashForm(clashes, finish, back));
    this.warnings.querySelector("input").focus();
  }
}

/** A copy has the key of its original, so that edits to the one are found again once the other has taken its place. */
function draftKey(set) {
  return `queries:${set.original}`;
}

function suggestions(id, rows, name) {
  const values = [...new Set(rows.map((row) => row[name]).filter(Boolean))];
  return h(
    "datalist",
    { id },
    values.map((value) => h("option", { value })),
  );
}

function centralLine({ files }) {
  const names = files.flatMap((file, place) => [place > 0 && ", ", h("code", {}, file)]);
  const said = "The settings file adds these queries to the skill's set. To change them, edit ";
  return h("p", { class: "soft" }, said, names, ".");
}

function clashForm(clashes, finish, back) {
  const onsubmit = (event) => {
    event.preventDefault();
    const chosen = new FormData(event.target);
    clashes.forEach((clash, number) => clash.choices[chosen.get(`clash-${number}`)].take());
    finish();
  };
  const option = (number, { name, results }, value) =>
    h(
      "label",
      { class: "check" },
      h("input", { type: "radio", name: `clash-${number}`, value, required: true }),
      h("div", { class: "grow" }, h("strong", {}, name), results.length ? results.map(shown) : h("p", {}, "No query")),
    );
  const questions = clashes.map(({ query, happened, choices }, number) =>
    h(
      "fieldset",
      { class: "clash" },
      h("legend", { class: "text" }, `“${query}”: ${happened}`),
      choices.map((choice, value) => option(number, choice, value)),
    ),
  );
  const buttons = [h("button", { class: "primary" }, "Merge"), h("button", { type: "button", onclick: back }, "Back")];
  return section(
    `${format.count(clashes.length, "clash", "clashes")} with the changed file`,
    h("p", { class: "soft" }, "Choose what to keep of each. Your other edits and the file's other changes all stay."),
    h("form", { onsubmit }, questions, h("p", { class: "actions" }, buttons)),
  );
}

async function audit(set) {
  const { findings } = await get("/queries/audit", { skill: set.skill.path });
  return findings.length ? notices(findings) : h("p", { class: "soft" }, "The audit finds nothing.");
}
