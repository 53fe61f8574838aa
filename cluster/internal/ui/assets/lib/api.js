// Calls to the REST API.

import { recall } from './storage.js';

const TIMEOUT_MS = 15_000;

/** A status of 0 says that no answer came. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get isOutage() {
    return this.status === 0 || this.status >= 502;
  }
}

/** Unless a method is given, it is a POST if there is a body. A reviver is passed to JSON.parse. */
export async function call(path, body, token = recall('token'), { method = body ? 'POST' : 'GET', reviver } = {}) {
  let response, text;
  try {
    response = await fetch(`api/v1/${path}`, {
      method,
      headers: { ...(token && { Authorization: `Bearer ${token}` }), ...(body && { 'Content-Type': 'application/json' }) },
      body: body && JSON.stringify(body),
      credentials: 'omit',
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    text = await response.text();
  } catch {
    throw new Refusal(0, 'the server does not answer');
  }
  let answer;
  try {
    answer = JSON.parse(text || 'null', reviver);
  } catch {
    throw new Refusal(response.ok ? 0 : response.status, `the answer, with status ${response.status}, is not JSON`);
  }
  if (!response.ok) throw new Refusal(response.status, answer?.error ?? `the answer has status ${response.status}`);
  return answer;
}

export function topologyPath(name, ...parts) {
  return ['topologies', name, ...parts].map(encodeURIComponent).join('/');
}
