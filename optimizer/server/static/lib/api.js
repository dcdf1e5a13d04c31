// Requests to the server. The printed link left a cookie, which reads, and a key, which a change needs too.

import { withQuery } from "./dom.js";

export class ApiError extends Error {
  constructor(status, message, nextStep) {
    super(message);
    this.status = status;
    this.next_step = nextStep;
  }
}

export function address(path, params) {
  return withQuery(`/api${path}`, params);
}

export function runPath(id) {
  return `/runs/${encodeURIComponent(id)}`;
}

export function get(path, params) {
  return request(address(path, params));
}

export function post(path, body = {}, method = "POST") {
  const headers = { "Content-Type": "application/json", "X-Write-Key": localStorage.getItem("write-key") ?? "" };
  return request(address(path), { method, headers, body: JSON.stringify(body) });
}

export function put(path, body) {
  return post(path, body, "PUT");
}

async function request(url, options) {
  const reply = await fetch(url, options).catch(() => {
    throw new ApiError(0, "The server does not answer.", "Check that `optimize-description serve` still runs.");
  });
  const body = await reply.json().catch(() => null);
  if (reply.ok && body) return body;
  if (reply.status === 401) {
    throw new ApiError(
      401,
      "This browser is signed out.",
      "Open the link that `serve` printed in a new tab, then try again here.",
    );
  }
  const { message = `The server failed, with status ${reply.status}.`, next_step = "Its terminal says why." } =
    body?.error ?? {};
  throw new ApiError(reply.status, message, next_step);
}
