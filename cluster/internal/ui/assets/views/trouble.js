// What the overview says of errors, outages and restarts.

import { h } from '../lib/dom.js';
import { ago, clip, count, plural } from '../lib/format.js';
import { banner } from '../lib/parts.js';
import { link } from '../lib/route.js';
import { isRecent, kindsOf } from './errors.js';

// Errors that last happened this close together count as going on at once.
const TOGETHER_MS = 10_000;
const RECENT_RESTART_MS = 600_000;

/** Returns the commonest of the kinds that happened last, so that an error that has ended cannot hide a new one. */
function current(kinds) {
  const latest = Math.max(...kinds.map((k) => Date.parse(k.last)));
  return kinds.filter((k) => latest - Date.parse(k.last) < TOGETHER_MS).sort((a, b) => b.count - a.count)[0];
}

export function failureBanners({ name, topology, failures }) {
  if (topology.stall?.cause === 'store') return false; // no component is at fault
  const recent = kindsOf(failures.data ?? []).filter(isRecent);
  const show = (kind, mark, what) => kind && banner({
    tone: 'bad', symbol: 'failed', class: mark, title: `${kind.component} ${what}.`,
    actions: h('a.button', { href: link({ name, tab: 'errors', query: { open: kind.key } }) }, 'See the error'),
  }, h('code', clip(kind.error || kind.cause, 160)), ` · ${plural(kind.count, 'time')}, last ${ago(kind.last)}`);
  return [
    show(current(recent.filter((k) => k.cause === 'outage')), 'waiting-out', 'has met an outage'),
    show(current(recent.filter((k) => k.cause !== 'outage')), 'failing', 'is failing'),
  ];
}

export function restartBanner({ name, topology }, metrics) {
  const startOf = (worker) => metrics.workers.find((w) => w.index === worker.index)?.started;
  const isFresh = (worker) => worker.state === 'restarting' || Date.now() - Date.parse(startOf(worker)) < RECENT_RESTART_MS;
  const [worst, ...others] = (topology.workers ?? []).filter((w) => w.restarts > 0 && isFresh(w)).sort((a, b) => b.restarts - a.restarts);
  return worst && banner({
    tone: 'bad', symbol: 'alert', class: 'restarts', title: `Worker ${worst.index} on ${worst.node} has restarted ${plural(worst.restarts, 'time')}.`,
    actions: h('a.button', { href: link({ name, tab: 'workers' }) }, 'See the workers'),
  }, startOf(worst) && `It last started ${ago(startOf(worst))}. `, others.length > 0 && `${plural(others.length, 'other worker')} restarted too. `,
  worst.error && h('code', clip(worst.error, 160)));
}

export function restartFigure({ topology }, { components }) {
  const workers = (topology.workers ?? []).reduce((n, w) => n + w.restarts, 0);
  const tasks = components.reduce((n, c) => n + c.total.restarts, 0);
  return ['Restarts', h('span', { class: workers + tasks > 0 && 'bad-text' }, count(workers + tasks)), `${count(workers)} of workers, ${count(tasks)} of tasks`];
}
