// Keeps what the page shows up to date. A view calls watch as it draws, and whatever
// the last drawing watched is polled: one request at a time each, and none in a hidden tab.

import { call } from './api.js';
import { patch } from './dom.js';

const POLL_MS = 1000;
// Answers that come this close together are drawn at once.
const GATHER_MS = 30;

const watched = new Map();
let root, page, gathering;

export function start(element, describePage) {
  [root, page] = [element, describePage];
  setInterval(poll, POLL_MS);
  document.addEventListener('visibilitychange', poll);
}

/**
 * Returns {data, error, at}, of which neither of the first two is set while it loads. The data stays if a later request fails.
 * The options are every, the milliseconds between requests, and load, which is given the last data.
 */
export function watch(path, { every = POLL_MS, load = () => call(path) } = {}) {
  if (!watched.has(path)) watched.set(path, { asked: null });
  return Object.assign(watched.get(path), { every, load, used: true });
}

export function redraw({ live = false } = {}) {
  watched.forEach((w) => (w.used = false));
  patch(root, page(), live);
  for (const [path, w] of watched) {
    if (!w.used) watched.delete(path);
    else if (w.asked === null) ask(w);
  }
}

/** Reads a watched thing again without waiting for its turn, and draws. */
export function refresh(w) {
  w.asked = null;
  redraw();
}

/** Returns a handler that changes something and then draws. */
export const changing = (change) => (event) => {
  change(event);
  redraw();
};

/** Returns a watched thing whose last request failed in this way. */
export const failing = (how) => [...watched.values()].find((w) => w.error && how(w.error));

export const forgetAll = () => watched.clear();

function poll() {
  for (const w of watched.values()) {
    if (performance.now() - w.asked >= (w.error?.isOutage ? POLL_MS : w.every) - POLL_MS / 2 || w.asked === null) ask(w);
  }
}

async function ask(w) {
  if (w.busy || document.hidden) return;
  Object.assign(w, { busy: true, asked: performance.now() });
  try {
    Object.assign(w, { data: await w.load(w.data), error: null, at: Date.now() });
  } catch (error) {
    w.error = error;
  }
  w.busy = false;
  gathering ??= setTimeout(() => {
    gathering = null;
    redraw({ live: true });
  }, GATHER_MS);
}
