// A skill's latest scores and its lint findings, in brief.

import { h } from "./dom.js";
import { tag } from "./parts.js";
import * as words from "./words.js";

export function latestScores(latest) {
  if (latest.length === 0) return h("p", { class: "soft" }, "Not measured yet");
  return latest.map((each) => {
    const figures =
      each.measures === "queries"
        ? [
            [each.recall, "recall"],
            [each.precision, "precision"],
          ]
        : [[each.pass_rate, "of assertions pass"]];
    return h(
      "div",
      { class: "latest" },
      h(
        "p",
        {},
        figures.map(([value, name]) => [
          h("span", { class: "figure" }, h("b", {}, words.percent(value)), ` ${name}`),
          " ",
        ]),
      ),
      h(
        "p",
        { class: "soft" },
        `${words.clientLabel(each.client)} · ${words.moment(each.created)} `,
        each.outdated && tag("skill changed since", "warn"),
      ),
    );
  });
}

export function findingCounts(findings) {
  return Object.entries({ error: "bad", warning: "warn" }).map(([severity, tone]) => {
    const size = findings.filter((finding) => finding.severity === severity).length;
    return size > 0 && [" ", tag(words.count(size, `lint ${severity}`), tone)];
  });
}
