// Merges the editor's unsaved rows with a newer version of their file. Each row's `base` is what both began from.

import { differences, isChanged, opened, wording } from "./query-edits.js";

const VERBS = {
  text: "reworded it",
  history: "changed its earlier turns",
  should_trigger: "relabelled it",
  expected_skill: "changed its expected skill",
  group: "changed its group",
  unreviewed: "accepted it",
};

/**
 * `rows` is the newer version with each edit that does not clash. A clash has the `query`, what `happened`, and
 * `choices`. A choice has a `name`, the `results` that it would leave, and `take`, which puts them in `rows`.
 */
export function merge(mine, newer) {
  const rows = opened(newer);
  const partners = paired(mine, rows);
  const taken = new Set(partners.values());
  const added = new Map(rows.filter((row) => !taken.has(row)).map((row) => [wording(row), row]));
  const clashes = [];

  for (const row of mine.filter(isChanged)) {
    const theirs = partners.get(row);
    const twin = !row.removed && added.get(wording(row));
    const edited = row.base ? differences(row, row.base) : [];
    const set = (target, values) => ({ result: { ...target, ...values }, take: () => Object.assign(target, values) });
    const add = (values) => {
      const result = { ...row, id: null, base: null, ...values };
      return { result, take: () => rows.push(result) };
    };
    const clash = (happened, choices) => {
      const listed = Object.entries(choices).map(([name, steps]) => ({
        name,
        results: steps.map((step) => step.result).filter((result) => !result.removed),
        take: () => steps.forEach((step) => step.take()),
      }));
      clashes.push({ query: (row.base ?? row).text, happened, choices: listed });
    };
    const you = `You ${row.removed ? "removed it" : row.base ? did(edited) : "added it"}`;

    if (twin && theirs) {
      clash(`${you}, and the file now has another query with your words.`, {
        "Keep mine": [set(theirs, pick(row, edited)), set(twin, { removed: true })],
        "Keep the file's": [set(theirs, {}), set(twin, {})],
      });
    } else if (twin) {
      const other = differences(row, twin);
      const choices = { "Keep mine": [set(twin, pick(row, other))], "Keep the file's": [set(twin, {})] };
      if (other.length) clash(`${you}, and the file has added it differently.`, choices);
    } else if (!row.base) {
      add().take();
    } else if (!theirs) {
      if (!row.removed) clash(`${you}, and the file no longer has it.`, { "Keep mine": [add()], "Keep the file's": [] });
    } else {
      const changed = differences(theirs, row.base);
      const both = differences(row, theirs).filter((name) => edited.includes(name) && changed.includes(name));
      const happened = `${you}, and a change to the file ${did(changed)}.`;
      // A label was given to one wording, so it never passes unasked to another.
      const isReworded = wording(theirs) !== wording(row.base) && wording(theirs) !== wording(row);
      const isRelabelled = changed.includes("should_trigger") && row.should_trigger !== theirs.should_trigger;
      const all = set(theirs, { ...pick(row, edited), removed: row.removed });
      if (row.removed && changed.length > 0) {
        clash(happened, { "Keep mine": [all], "Keep the file's": [set(theirs, {})] });
      } else if (isReworded || (isRelabelled && wording(row) !== wording(theirs))) {
        const isMixed = differences(all.result, row).length > 0 && both.length === 0;
        clash(happened, {
          "Keep mine": [set(theirs, pick(row, differences(row, theirs)))],
          "Keep the file's": [set(theirs, {})],
          ...(isMixed && { "Combine them": [all] }),
          "Keep both": [set(theirs, {}), add({ other_fields: "{}" })],
        });
      } else if (both.length) {
        const rest = edited.filter((name) => !both.includes(name));
        clash(happened, { "Keep mine": [all], "Keep the file's": [set(theirs, pick(row, rest))] });
      } else {
        all.take();
      }
    }
  }
  return { rows, clashes };
}

function did(fields) {
  return new Intl.ListFormat("en").format(fields.map((name) => VERBS[name]));
}

function pick(row, fields) {
  return Object.fromEntries(fields.map((name) => [name, row[name]]));
}

/**
 * The newer row that each of mine has become, where it has one. Rows have no lasting ids, so they are paired by their
 * words. Those that are left are taken as reworded where they share most words, or else stand between the same rows.
 */
function paired(mine, newer) {
  const old = mine.filter((row) => row.base);
  const partners = new Map();
  const free = new Set(newer);
  const pair = (row, other) => other && free.delete(other) && partners.set(row, other);
  const left = () => old.filter((row) => !partners.has(row));
  const pairBy = (key) => {
    const groups = Map.groupBy(free, key);
    for (const row of left()) pair(row, groups.get(key(row))?.shift());
  };
  pairBy((row) => wording(row.base) + row.base.should_trigger);
  pairBy((row) => wording(row.base));
  pairBy(wording);

  const alike = left()
    .filter(isChanged)
    .flatMap((row) => [...free].map((other) => [likeness(row.base, other), row, other]));
  for (const [, row, other] of alike.filter(([score]) => score >= 0.5).sort(([a], [b]) => b - a)) {
    if (!partners.has(row)) pair(row, other);
  }

  const places = new Map();
  const place = (rows, anchor) => {
    let above = -1;
    for (const row of rows) places.set(row, (above = anchor(row)?.id ?? above));
  };
  place(old, (row) => partners.get(row));
  place(newer, (row) => (free.has(row) ? null : row));
  pairBy((row) => places.get(row));
  return partners;
}

function likeness(...rows) {
  const [one, other] = rows.map((row) => new Set(row.text.toLowerCase().match(/[\p{L}\p{N}]+/gu)));
  return (2 * one.intersection(other).size) / (one.size + other.size);
}
