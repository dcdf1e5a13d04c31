// The query editor's rows. Each has the server's fields, `base` (the row as it was read, or null) and `removed`.

const FIELDS = ["text", "should_trigger", "group", "unreviewed"];

export function opened(rows) {
  return rows.map((row) => ({ ...row, base: row, removed: false }));
}

export function blank(should_trigger) {
  return { id: null, text: "", should_trigger, group: "", unreviewed: false, base: null, removed: false };
}

function changedFields(row) {
  return FIELDS.filter((name) => row[name] !== row.base[name]);
}

export function isChanged(row) {
  if (!row.base) return !row.removed && row.text.trim() !== "";
  return row.removed || changedFields(row).length > 0;
}

export function toSave(rows) {
  return rows.filter((row) => (row.base ? !row.removed : isChanged(row))).map(({ base, removed, ...row }) => row);
}

/**
 * The same edits, made to a newer version of the file. Rows are matched by their earlier turns and their text as
 * it was read, and only the fields that were edited here are replaced. An edited row that is no longer there comes back
 * as a new one.
 */
export function rebased(rows, newer) {
  const merged = opened(newer);
  const wording = ({ text, history = [] }) => JSON.stringify([text, history]);
  const byWording = Map.groupBy(merged, wording);
  for (const row of rows) {
    const match = byWording.get(wording(row.base ?? row))?.shift();
    if (!isChanged(row)) continue;
    if (match) {
      for (const name of row.base ? changedFields(row) : FIELDS) match[name] = row[name];
      match.removed = row.removed;
    } else if (!row.removed) {
      merged.push({ ...row, id: null, base: null });
    }
  }
  return merged;
}
