// A skill's latest scores and its lint findings, in brief.

import { h } from "./dom.js";
import { tag } from "./parts.js";
import * as format from "./format.js";

export function latestScores(latest) {
  if (latest.length === 0) return h("p", { class: "soft" }, "Not measured yet");
  return latest.map(({ figures, client, created, outdated }) =>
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
        outdated && tag("skill changed since", "warn"),
      ),
    ),
  );
}

export function findingCounts(findings) {
  return Object.entries({ error: "bad", warning: "warn" }).map(([severity, tone]) => {
    const size = findings.filter((finding) => finding.severity === severity).length;
    return size > 0 && [" ", tag(format.count(size, `lint ${severity}`), tone)];
  });
}
