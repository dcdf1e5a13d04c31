// An agent's answer and files, as the server rendered them.

import { h } from "./dom.js";
import { sandboxed, table } from "./parts.js";

const VIEWS = {
  markdown: ({ nodes }) => markdown(nodes),
  text: ({ text }) => h("pre", { tabindex: 0 }, text || "(empty)"),
  html: (_, name, pageAddress) => sandboxed(name, pageAddress, "output-frame"),
  image: ({ text }, name) => h("img", { src: text, alt: name }),
  tables: ({ tables }) =>
    tables.map(({ title, rows: [headings = [], ...rows] }) => [
      Boolean(title) && h("p", { class: "soft" }, title),
      table(headings, rows),
    ]),
  none: () => null,
};

export function output(rendered, name, pageAddress = null) {
  return h(
    "div",
    { class: "output" },
    VIEWS[rendered.view](rendered, name, pageAddress),
    Boolean(rendered.note) && h("p", { class: "soft" }, rendered.note),
  );
}

function markdown(nodes) {
  return h("div", { class: "markdown" }, nodes.map(element));
}

function element({ tag, text, href, start, children }) {
  if (tag === "text") return text;
  const attributes = href ? { href, target: "_blank", rel: "noopener noreferrer" } : { start };
  const built = h(tag, attributes, children.map(element));
  return tag === "table" ? h("div", { class: "scroll", tabindex: 0 }, built) : built;
}
