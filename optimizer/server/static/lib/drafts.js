// Unsaved work, kept for as long as the tab lives, so that no link or reload loses it.

const kept = new Map();

export function readDraft(key) {
  return kept.get(key) ?? JSON.parse(sessionStorage.getItem(`draft:${key}`));
}

export function keepDraft(key, value) {
  kept.set(key, value);
  try {
    sessionStorage.setItem(`draft:${key}`, JSON.stringify(value));
  } catch {
    // Too large for the browser's store. It lasts until a reload, which asks first.
    sessionStorage.removeItem(`draft:${key}`);
  }
}

export function dropDraft(key) {
  kept.delete(key);
  sessionStorage.removeItem(`draft:${key}`);
}

window.addEventListener("beforeunload", (event) => {
  // After a reload, the drafts of other pages are only in the browser's store.
  if (kept.size > 0 || Object.keys(sessionStorage).some((key) => key.startsWith("draft:"))) event.preventDefault();
});
