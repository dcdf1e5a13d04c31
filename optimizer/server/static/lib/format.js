// How the pages write counts, times and names. The sentences about a result come from the server.

export function count(number, one, many = `${one}s`) {
  return `${number.toLocaleString("en")} ${number === 1 ? one : many}`;
}

export function queries(number) {
  return count(number, "query", "queries");
}

export function moment(created) {
  return created ? new Date(created).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }) : "";
}

/** A client as `--client` names it. */
export function clientName(spec) {
  if (spec.startsWith("command:")) return `command:${lastPart(spec.slice("command:".length))}`;
  if (/^local(:|$)/.test(spec)) return `${lastPart(spec.slice("local:".length)) || "local model"} (estimate)`;
  return spec === "offline" ? "offline estimate" : spec;
}

/** A client as a result records it. */
export function clientLabel({ name, model }) {
  return clientName(model ? `${name}:${model}` : name);
}

export function lastPart(path) {
  return path.split(/[\\/]/).pop();
}
