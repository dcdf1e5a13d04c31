// The box in which a description is edited, saved into SKILL.md and taken back. No step drops the user's text.

import { get, post, put } from "./api.js";
import { fill, h } from "./dom.js";
import { dropDraft, keepDraft, readDraft } from "./drafts.js";
import { actionButton, field } from "./parts.js";

/** `changed` is called when the text in the box or in SKILL.md has changed. `note` stands beside the buttons. */
export async function descriptionEditor(skill, changed, note) {
  const [textKey, baseKey] = [`description:${skill}`, `description-base:${skill}`];
  let saved = await get("/description", { skill });
  // The description that the edit began from. Where SKILL.md now has another, the user must choose.
  let base = readDraft(baseKey) ?? saved.description;
  let putAside = null;
  const input = h("textarea", { rows: 6 }, readDraft(textKey) ?? saved.description);
  const [clash, problem, status] = [h("div"), h("div"), h("p", { role: "status", class: "soft" })];
  const isEdited = () => input.value.trim() !== saved.description;

  const draw = (said = "") => {
    if (isEdited()) {
      keepDraft(textKey, input.value);
      keepDraft(baseKey, base);
    } else {
      base = saved.description;
      [textKey, baseKey].forEach(dropDraft);
    }
    const clashes = base !== saved.description;
    save.textContent = clashes ? "Replace it with my text" : "Save to SKILL.md";
    save.disabled = !isEdited();
    reset.hidden = !isEdited();
    bringBack.hidden = isEdited() || putAside === null;
    undo.hidden = !saved.can_undo;
    fill(status, said || (isEdited() ? "This text is not saved." : "This is the text in SKILL.md."));
    fill(
      clash,
      clashes &&
        h(
          "div",
          { class: "notice", role: "alert" },
          h("p", {}, "SKILL.md has changed since you began. Your edit is still in the box. The file now says:"),
          h("p", { class: "text" }, saved.description),
        ),
    );
  };
  const setText = (text, said) => ((input.value = text), draw(said), changed());
  const reread = async () => {
    const now = await get("/description", { skill });
    if (now.description === saved.description) return;
    const text = isEdited() ? input.value : now.description;
    saved = now;
    setText(text);
  };
  const rereadAndFail = async (error) => {
    await reread();
    throw error;
  };

  const onSave = async () => {
    const edit = { skill, before: saved.description, description: input.value };
    saved = await put("/description", edit).catch(rereadAndFail);
    base = saved.description;
    setText(input.value, "Saved. SKILL.md has this text.");
  };
  const onUndo = async () => {
    saved = await post("/description/undo", { skill }).catch(rereadAndFail);
    base = saved.description;
    setText(input.value, "SKILL.md has its earlier text again. Yours is still in the box.");
  };
  const onReset = () => ((putAside = input.value), setText(saved.description), bringBack.focus());
  const save = actionButton("", problem, onSave, "primary");
  const undo = actionButton("Undo the last save", problem, onUndo);
  const reset = h("button", { class: "quiet", onclick: onReset }, "Back to the saved text");
  const onBringBack = () => (setText(putAside), input.focus());
  const bringBack = h("button", { class: "quiet", onclick: onBringBack }, "Bring back my edit");
  input.addEventListener("input", () => (draw(), changed()));
  draw();
  const buttons = h("p", { class: "actions" }, save, undo, reset, bringBack, h("span", { class: "soft" }, note));
  const element = [field("Description", input), clash, problem, buttons, status];
  return { element, input, isEdited, reread, savedText: () => saved.description };
}
