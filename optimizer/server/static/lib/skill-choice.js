// Which skills a run is for: all those of a folder, or the ones that are ticked.

import { fill, h } from "./dom.js";
import { field, select } from "./parts.js";
import * as format from "./format.js";

/** `skills` is the path of each skill. `asked` is one folder, or several skills or folders. */
export function skillChoice(skills, asked) {
  const isIn = (path, folder) => folder === "." || `${path}/`.startsWith(`${folder}/`);
  const above = (path) => path.split("/").map((_, depth, parts) => parts.slice(0, depth).join("/") || ".");
  const start = asked.length === 1 ? asked[0] : ".";
  const folders = [...new Set([".", start, ...skills.flatMap(above)])].sort();
  const folder = select(
    folders.map((path) => [path, path === "." ? "The served folder" : path]),
    start,
  );
  const [list, summary] = [h("div", { class: "skill-choice" }), h("summary")];
  const all = h("input", { type: "checkbox" });
  let boxes = [];
  const ticked = () => boxes.filter((box) => box.checked).map((box) => box.value);
  const count = () => {
    all.checked = ticked().length === boxes.length;
    fill(summary, `${ticked().length} of ${format.count(boxes.length, "skill")}`);
  };
  const draw = (chosen) => {
    boxes = skills
      .filter((path) => isIn(path, folder.value))
      .map((value) => h("input", { type: "checkbox", value, checked: chosen.some((each) => isIn(value, each)) }));
    fill(
      list,
      boxes.map((box) => h("label", { class: "check" }, box, box.value)),
    );
    count();
  };
  folder.addEventListener("input", () => draw([folder.value]));
  all.addEventListener("input", () => draw(all.checked ? [folder.value] : []));
  list.addEventListener("input", count);
  draw(asked);
  return {
    element: [
      h("div", { class: "actions" }, field("Folder", folder)),
      h("details", { open: asked.length > 1 }, summary, h("label", { class: "check" }, all, "All of them"), list),
    ],
    isFolder: () => all.checked,
    paths: () => (all.checked ? [folder.value] : ticked()),
  };
}
