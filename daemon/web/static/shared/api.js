// Asking the daemon.

import { encode } from "./address.js";

const PATIENCE_MS = 10000;

// A browser refuses to fetch relative to an address that was typed with its password.
export const url = (path, query = {}) =>
  new URL(`api/${path}?${encode(query)}`, location.origin + location.pathname).href;

/** Its error has the answer's `status`, unless there was no answer. */
export async function request(path, query, options = {}) {
  const headers = { "X-Requested-With": "rerunwatch", ...options.headers };
  const response = await fetch(url(path, query), { ...options, headers }).catch(() => {
    throw new Error("the daemon does not answer");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw Object.assign(new Error(body.error ?? response.statusText), { status: response.status });
}

export const ask = async (path, query) => (await request(path, query, { signal: AbortSignal.timeout(PATIENCE_MS) })).json();

export async function post(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  const response = await request(path, {}, { method: "POST", headers, body: JSON.stringify(body) });
  return response.status === 204 ? null : response.json();
}

export const upload = (path, file, query) => request(path, { name: file.name, ...query }, { method: "POST", body: file });
