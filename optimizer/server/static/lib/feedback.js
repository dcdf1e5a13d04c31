// The feedback boxes of one iteration. They save as the reviewer types.

import { put, runPath } from "./api.js";
import { debounced, fill, h } from "./dom.js";
import { dropDraft, keepDraft, readDraft } from "./drafts.js";
import { actionButton, failure } from "./parts.js";

export class Feedback {
  constructor(runId, signal) {
    this.path = `${runPath(runId)}/feedback`;
    this.key = `feedback:${runId}`;
    this.unsaved = readDraft(this.key) ?? {};
    this.typed = { ...this.unsaved };
    this.sending = Promise.resolve();
    this.problem = h("div");
    this.status = h("span", { class: "soft grow", role: "status" }, "Feedback saves as you type");
    this.saveSoon = debounced(() => this.save(), 500);
    this.finish = actionButton("Finish review", this.problem, () => this.save(true));
    signal.addEventListener("abort", () => this.save());
    this.save();
  }

  box(subject, saved, label) {
    const oninput = () => {
      this.unsaved[subject] = this.typed[subject] = area.value;
      keepDraft(this.key, this.unsaved);
      this.status.textContent = "Saving…";
      this.saveSoon();
    };
    const placeholder = "What should be different? Leave it empty if this is fine.";
    const area = h("textarea", { rows: 3, placeholder, oninput }, this.typed[subject] ?? saved);
    return h("label", { class: "field" }, label, area);
  }

  /** One request at a time, so that an older text cannot land after a newer one. */
  save(complete = false) {
    this.sending = this.sending.then(() => this.send(complete));
    return this.sending;
  }

  async send(complete) {
    const remarks = { ...this.unsaved };
    if (!complete && Object.keys(remarks).length === 0) return;
    try {
      await put(this.path, { remarks, complete });
    } catch (error) {
      this.status.textContent = "Not saved. This tab keeps your text.";
      fill(this.problem, failure(error, h("button", { onclick: () => this.save(complete) }, "Save again")));
      return;
    }
    fill(this.problem);
    for (const [subject, text] of Object.entries(remarks)) {
      if (this.unsaved[subject] === text) delete this.unsaved[subject];
    }
    if (Object.keys(this.unsaved).length > 0) return keepDraft(this.key, this.unsaved);
    dropDraft(this.key);
    this.status.textContent = complete ? "Review finished, in feedback.json" : "Saved to feedback.json";
  }
}
