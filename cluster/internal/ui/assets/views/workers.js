// A topology's processes.

import { h } from '../lib/dom.js';
import { NONE, age, bytes, count, percent } from '../lib/format.js';
import { badge, card, empty, numbers, state, table, trouble } from '../lib/parts.js';

function taskCounts({ tasks }) {
  const counts = new Map();
  for (const { component } of (tasks ?? []).toSorted((a, b) => a.id - b.id)) counts.set(component, (counts.get(component) ?? 0) + 1);
  return h('div.chips', [...counts].map(([name, n]) => badge(n > 1 ? `${name} ×${n}` : name)));
}

export function workersView({ topology, metrics }) {
  const reported = (show) => (w) => {
    const report = metrics.data?.workers.find((r) => r.index === w.index);
    return report ? show(report) : NONE;
  };
  return card({ title: 'Workers' }, !topology.workers?.length ? empty({ title: 'It has no workers' }, `The topology is ${topology.state}.`) : table([
    { title: 'Worker', cell: (w) => h('span.name', w.index) },
    { title: 'State', cell: (w) => [state(w.state), w.unsupervised && h('div.muted', 'unsupervised'), w.error && h('div.reason.bad-text', w.error)] },
    { title: 'Node', cell: (w) => w.node || NONE },
    { title: 'Address', cell: (w) => w.address || NONE },
    numbers('PID', (w) => w.pid || NONE),
    numbers('CPU', reported((r) => percent(r.cores)), 'Of one core'),
    numbers('Memory', reported((r) => bytes(r.memory_bytes))),
    numbers('Up for', reported((r) => age(r.started))),
    numbers('Restarts', (w) => trouble(w.restarts, count)),
    { title: 'Tasks', cell: taskCounts },
  ], topology.workers, (w) => ({ key: w.index })));
}
