// The query editor.

import { get, put } from "../lib/api.js";
import { fill, h, isTyping, route } from "../lib/dom.js";
import { dropDraft, keepDraft, readDraft } from "../lib/drafts.js";
import { actionButton, failure, later, notices, section, select, shortcuts, skillHeader } from "../lib/parts.js";
import { isChanged, opened, rebased, toSave } from "../lib/query-edits.js";
import { KEYS, QueryList } from "../lib/query-list.js";
import * as format from "../lib/format.js";

export const area = "skills";

const FILTERS = {
  "All queries": () => true,
  Unreviewed: (row) => row.unreviewed,
  "Should trigger": (row) => row.should_trigger,
  "Should not": (row) => !row.should_trigger,
};

export async function render(params, signal) {
  const editor = new Editor(await get("/queries", { skill: params.get("path"), file: params.get("file") }));
  document.addEventListener("keydown", (event) => editor.onKey(event), { signal });
  return [skillHeader(editor.set.skill, "queries"), editor.element];
}

class Editor {
  constructor(set) {
    this.element = h("div");
    this.messages = h("div");
    this.status = h("span", { class: "soft grow", role: "status" });
    this.tally = h("p", { class: "soft" });
    this.groups = h("datalist", { id: "groups" });
    this.saveButton = actionButton("Save", this.messages, () => this.save(), "primary");
    this.discardButton = actionButton("Discard edits", this.messages, () => this.discard());
    const draft = readDraft(draftKey(set));
    this.open(set, draft?.rows, draft?.hash);
    if (draft && draft.hash !== set.hash) this.showConflict();
  }

  /** `hash` is that of the version which `rows` were made from. */
  open(set, rows = opened(set.rows), hash = set.hash) {
    Object.assign(this, { set, rows, hash });
    this.list = new QueryList(rows, () => this.changed());
    this.acceptAll = h("button", { onclick: () => this.acceptRest() }, "Accept all");
    fill(
      this.element,
      h(
        "section",
        {},
        this.fileLine(),
        this.tally,
        rows.length > 0 && [this.filters(), shortcuts({ ...KEYS, "Ctrl+S": "save" })],
        this.list.element,
        this.groups,
        h("p", { class: "actions" }, h("button", { onclick: () => this.list.add() }, "Add a query"), this.acceptAll),
      ),
      h(
        "div",
        { class: "dock" },
        this.messages,
        h("div", { class: "actions" }, this.status, this.discardButton, this.saveButton),
      ),
      set.rows.length > 0 &&
        section(
          "What weakens the saved set",
          later("Reading the set…", () => audit(set)),
        ),
    );
    this.changed();
  }

  fileLine() {
    const { skill, file, files, rows, in_place } = this.set;
    const onchange = (event) => (location.hash = route("queries", { path: skill.path, file: event.target.value }));
    const choices = files.map((path) => [path, path.replace(`${skill.path}/`, "")]);
    if (rows.length === 0 && files.length === 1) {
      return [
        h("h2", {}, "No queries yet"),
        h(
          "p",
          {},
          "Add about ten requests that should load this skill, and ten near misses that should not. ",
          "They are saved in ",
          h("code", {}, choices[0][1]),
          ". To have a model draft some, run ",
          h("code", {}, "optimize-description queries SKILL --draft 20"),
          ".",
        ),
      ];
    }
    return [
      h("h2", {}, files.length > 1 ? select(choices, file, { "aria-label": "File", onchange }) : choices[0][1]),
      !in_place &&
        h(
          "p",
          { class: "notice" },
          "This file cannot be written back as it is. Saving leaves it alone, and makes a JSON file that takes its place.",
        ),
    ];
  }

  filters() {
    const oninput = () => {
      const wanted = search.value.toLowerCase();
      this.list.filter((row) => FILTERS[kind.value](row) && `${row.text} ${row.group}`.toLowerCase().includes(wanted));
    };
    const search = h("input", {
      type: "search",
      class: "grow",
      placeholder: "Filter",
      "aria-label": "Filter",
      oninput,
    });
    const kind = select(
      Object.keys(FILTERS).map((name) => [name, name]),
      null,
      { "aria-label": "Show", oninput },
    );
    return h("div", { class: "actions" }, search, kind);
  }

  changed() {
    const edits = this.rows.filter(isChanged).length;
    if (edits) keepDraft(draftKey(this.set), { hash: this.hash, rows: this.rows });
    else dropDraft(draftKey(this.set));
    const kept = toSave(this.rows);
    const [positives, drafts] = ["should_trigger", "unreviewed"].map((name) => kept.filter((row) => row[name]).length);
    this.tally.textContent =
      `${positives} should trigger, ${kept.length - positives} should not.` +
      (drafts ? ` A model labelled ${drafts} that you have not accepted yet.` : "");
    this.tally.hidden = kept.length === 0;
    this.acceptAll.hidden = drafts === 0;
    this.status.textContent = edits ? format.count(edits, "unsaved edit") : "No unsaved edits";
    this.saveButton.disabled = this.discardButton.disabled = edits === 0;
    const names = new Set(this.set.rows.map((row) => row.group).filter(Boolean));
    if (this.groups.children.length !== names.size)
      fill(
        this.groups,
        [...names].map((value) => h("option", { value })),
      );
  }

  acceptRest() {
    this.open(
      this.set,
      this.rows.map((row) => ({ ...row, unreviewed: false })),
      this.hash,
    );
    this.saveButton.focus();
  }

  onKey(event) {
    if (event.key === "s" && (event.ctrlKey || event.metaKey)) this.saveButton.click();
    else if (event.defaultPrevented || isTyping(event) || this.list.list.contains(event.target)) return;
    else if (event.key === "n") this.list.add();
    else if (event.key === "j" || event.key === "ArrowDown") this.list.focus();
    else return;
    event.preventDefault();
  }

  read(file = this.set.file) {
    return get("/queries", { skill: this.set.skill.path, file });
  }

  async save() {
    const { skill, file } = this.set;
    const place = this.list.place;
    // An edit made while the request is on its way would be lost when the saved rows are shown.
    this.list.element.inert = true;
    try {
      const saved = await put("/queries", { skill: skill.path, file, hash: this.hash, rows: toSave(this.rows) });
      dropDraft(draftKey(this.set));
      history.replaceState(null, "", route("queries", { path: skill.path, file: saved.file }));
      this.open(await this.read(saved.file));
      this.list.focus(place);
      this.status.textContent = `Saved to ${format.lastPart(saved.file)}`;
      fill(this.messages, notices(saved.notice ? [saved.notice] : []));
    } catch (error) {
      if (error.status !== 409) throw error;
      this.showConflict();
      this.messages.querySelector("button").focus();
    } finally {
      this.list.element.inert = false;
    }
  }

  async discard() {
    if (!confirm("Discard your unsaved edits?")) return;
    const newer = await this.read();
    dropDraft(draftKey(this.set));
    this.open(newer);
  }

  showConflict() {
    const merge = async () => {
      const newer = await this.read();
      dropDraft(draftKey(this.set));
      this.open(newer, rebased(this.rows, newer.rows));
      fill(
        this.messages,
        h("p", {}, "This is the new version with your edits, which are marked. Check them, then save."),
      );
      this.saveButton.focus();
    };
    const conflict = {
      message: `${format.lastPart(this.set.file)} has changed on disk, so nothing was saved.`,
      next_step: "Your edits are still here.",
    };
    fill(this.messages, failure(conflict, actionButton("Put my edits on the new version", this.messages, merge)));
  }
}

function draftKey(set) {
  return `queries:${set.file}`;
}

async function audit(set) {
  const { findings } = await get("/queries/audit", { skill: set.skill.path });
  return findings.length ? notices(findings) : h("p", { class: "soft" }, "The audit finds nothing.");
}
