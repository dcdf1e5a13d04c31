// Builds elements. A string always becomes a text node, so nothing that a user or an agent wrote is read as markup.

/** `on…` attributes are listeners. An attribute or a child that is null, undefined or false is left out. */
export function h(tag, attributes = {}, ...children) {
  const element = tag.startsWith("svg:")
    ? document.createElementNS("http://www.w3.org/2000/svg", tag.slice(4))
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (!isPresent(value)) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** Builds a part of a report, which the server sends as a tree of elements and text. */
export function drawn(node, inPicture = false) {
  if (typeof node === "string") return node;
  const isSvg = inPicture || node.tag === "svg";
  const children = node.children.map((child) => drawn(child, isSvg));
  return h(isSvg ? `svg:${node.tag}` : node.tag, node.attributes, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isPresent));
  return element;
}

function isPresent(value) {
  return value !== null && value !== undefined && value !== false;
}

/** A list gives its name once for each item. */
export function withQuery(path, params = {}) {
  const pairs = Object.entries(params).flatMap(([name, value]) => [value].flat().map((item) => [name, item]));
  const query = String(new URLSearchParams(pairs.filter(([, value]) => isPresent(value))));
  return query ? `${path}?${query}` : path;
}

/** The address of a page of the app. */
export function route(page, params) {
  return withQuery(`#/${page}`, params);
}

/** Calls `action` once the calls have paused. */
export function debounced(action, milliseconds) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  };
}

const TEXT_FIELDS = "input:not([type=checkbox]), textarea, select";

/** Whether a key press belongs to a text field or to the browser, and so is no shortcut. */
export function isTyping(event) {
  return event.ctrlKey || event.metaKey || event.altKey || event.target.matches(TEXT_FIELDS);
}
