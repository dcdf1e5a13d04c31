// A skill's latest scores, its problems and its lint findings, in brief.

import { h } from "./dom.js";
import { link, prose, tag } from "./parts.js";
import * as format from "./format.js";

export function latestScores(latest) {
  if (latest.length === 0) return h("p", { class: "soft" }, "Not measured yet");
  return latest.map(({ figures, client, created, changed }) =>
    h(
      "div",
      { class: "latest" },
      h(
        "p",
        {},
        Object.entries(figures).map(([name, value]) => [
          h("span", { class: "figure" }, h("b", {}, value), ` ${name}`),
          " ",
        ]),
      ),
      h(
        "p",
        { class: "soft" },
        `${format.clientLabel(client)} · ${format.moment(created)} `,
        Boolean(changed) && tag(changed, "warn"),
      ),
    ),
  );
}

/** One of the problems that `status` finds, with the button that leads to its cure. */
export function problemLine({ message, action }, label = null) {
  return h(
    "div",
    { class: "problem" },
    h("p", { class: "grow" }, label, label && " ", prose(message)),
    link(action.page, action.params, action.label, "button"),
  );
}

export function findingCounts(findings) {
  return Object.entries({ error: "bad", warning: "warn" }).map(([severity, tone]) => {
    const size = findings.filter((finding) => finding.severity === severity).length;
    return size > 0 && [" ", tag(format.count(size, `lint ${severity}`), tone)];
  });
}
