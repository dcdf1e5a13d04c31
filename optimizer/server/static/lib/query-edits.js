// The query editor's rows. Each has the server's fields, `base` (the row as it was read, or null) and `removed`.

const FIELDS = ["text", "history", "should_trigger", "expected_skill", "group", "unreviewed"];

export function opened(rows) {
  return rows.map((row) => ({ ...row, base: row, removed: false }));
}

export function blank(should_trigger) {
  const row = { id: null, text: "", history: [], should_trigger, expected_skill: "", group: "", unreviewed: false };
  return { ...row, base: null, removed: false };
}

/** A field as the server would save it. */
function saved(row, name) {
  return JSON.stringify(row[name], (_, value) => (typeof value === "string" ? value.trim() : value));
}

/** What tells one query from another. */
export function wording(row) {
  return saved(row, "history") + saved(row, "text");
}

export function differences(row, other) {
  return FIELDS.filter((name) => saved(row, name) !== saved(other, name));
}

export function isChanged(row) {
  if (!row.base) return !row.removed && differences(row, blank(row.should_trigger)).length > 0;
  return row.removed || differences(row, row.base).length > 0;
}

export function toSave(rows) {
  return rows.filter((row) => (row.base ? !row.removed : isChanged(row))).map(({ base, removed, ...row }) => row);
}
