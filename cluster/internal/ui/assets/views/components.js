// Tables of components and of their tasks, with bars that show skew.

import { h } from '../lib/dom.js';
import { NONE, count, exact, latency, loadOf, percent, plural, rate } from '../lib/format.js';
import { badge, capacity, card, empty, facts, loaded, meter, numbers, table, trouble } from '../lib/parts.js';
import { link, linkWith } from '../lib/route.js';

// From this skew the load counts as uneven.
const UNEVEN = 1.5;
const MOST_TASKS = 200;

/** Draws the metrics once a worker has reported some. */
export function measured({ metrics, topology }, draw) {
  return loaded(metrics, (m) => (m.components.length ? draw(m)
    : h('div.card', empty({ title: 'No worker has reported yet' }, `The topology is ${topology.state}. Its figures appear a second after a worker starts.`))));
}

const figureColumns = (isSpout) => [
  { title: 'Capacity', hint: 'The share of time in which the busiest executor or task could have done no more', cell: (f) => capacity(f.capacity) },
  numbers('p50', (f) => latency(f.latency.p50_ms), 'Of a bolt’s call, or of a spout’s tree from emit to ack'),
  numbers('p99', (f) => latency(f.latency.p99_ms)),
  numbers('Waiting', (f) => count(isSpout(f) ? f.pending : f.queued + f.held), 'A bolt’s queued and held tuples, or a spout’s pending trees'),
  numbers('Blocked', (f) => percent(f.blocked), 'The share of time in which it was held back from downstream'),
  numbers('Acked', (f) => count(f.total.acked)),
  numbers('Failed', (f) => trouble(f.total.failed, count)),
  numbers('Retried', (f) => count(f.total.retried), 'Failed calls that a bolt tried again'),
  numbers('Restarts', (f) => trouble(f.total.restarts, count)),
];

function skew(c) {
  if (c.tasks.length < 2 || !c.skew) return h('span.muted', NONE);
  return c.skew >= UNEVEN ? badge(`uneven ${c.skew.toFixed(1)}×`, 'warn') : `${c.skew.toFixed(1)}×`;
}

function taskTable(c) {
  const load = (t) => loadOf(t, c.spout), busiestFirst = c.tasks.toSorted((a, b) => load(b) - load(a));
  const all = c.tasks.reduce((total, t) => total + load(t), 0);
  const isHot = (t) => c.tasks.length > 1 && all > 0 && load(t) >= (UNEVEN * all) / c.tasks.length;
  return [
    table([
      { title: 'Task', cell: (t) => [h('span.name', t.id), isHot(t) && badge('hot', 'warn')] },
      { title: 'Worker', cell: (t) => t.worker },
      { title: c.spout ? 'Emitted' : 'Executed', class: 'wide', cell: (t) => meter(load(t) / load(busiestFirst[0]), rate(load(t)), isHot(t) && 'warn') },
      numbers('Share', (t) => (all ? percent(load(t) / all) : NONE)),
      ...figureColumns(() => c.spout),
    ], busiestFirst.slice(0, MOST_TASKS).sort((a, b) => a.id - b.id), (t) => ({ key: t.id })),
    c.tasks.length > MOST_TASKS && h('footer.muted', `These are the ${MOST_TASKS} busiest of ${count(c.tasks.length)} tasks.`),
  ];
}

const ownTable = (own) => table([
  { title: 'Name', cell: ([name]) => h('code', name) },
  { title: 'Kind', cell: ([, m]) => m.kind },
  numbers('Value', ([, m]) => exact(m.value), 'The sum over the tasks. A timer’s value is its count'),
  numbers('p50', ([, m]) => latency(m.latency?.p50_ms)),
  numbers('p99', ([, m]) => latency(m.latency?.p99_ms)),
], own, ([name]) => ({ key: name }));

export function componentDetail({ name }, c) {
  const own = Object.entries(c.own ?? {}), causes = Object.entries(c.total.failed_by_cause ?? {});
  return [
    card({
      title: `Tasks of ${c.name}`, note: `${plural(c.tasks.length, 'task')} on ${plural(c.executors, 'executor')}`,
      tools: [
        h('a.button.small', { href: link({ name, tab: 'errors', query: { component: c.name } }) }, 'Errors'),
        h('a.button.small', { href: link({ name, tab: 'logs', query: { filter: `component=${c.name}` } }) }, 'Logs'),
      ],
    }, taskTable(c), h('footer', facts([
      ['Emitted', count(c.total.emitted)], ['Transferred', count(c.total.transferred)], !c.spout && ['Executed', count(c.total.executed)],
      c.spout && ['Replayed', count(c.total.replayed)],
      (c.spout || c.total.dead_lettered > 0) && ['Given up', count(c.total.dead_lettered)],
      c.lag !== undefined && ['Lag', count(c.lag)], c.watermark && ['Watermark', c.watermark],
      ...causes.map(([cause, n]) => [`Failed: ${cause}`, count(n)]),
    ]))),
    own.length > 0 && card({ title: `Own metrics of ${c.name}` }, ownTable(own)),
  ];
}

export function componentsView(page) {
  return measured(page, ({ components, bottleneck }) => {
    const named = (name) => components.find((c) => c.name === name);
    const chosen = named(page.route.query.component) ?? named(bottleneck?.component) ?? components[0];
    const nameCell = (c) => [
      h('a.name', { href: linkWith(page.route, { component: c.name }), 'aria-current': c === chosen && 'true' }, c.name),
      c.spout && badge('spout'), c.name === bottleneck?.component && badge('bottleneck', 'warn'),
    ];
    return [
      card({ title: 'Components', note: 'Choose one to see its tasks.' }, table([
        { title: 'Name', cell: nameCell },
        numbers('Tasks', (c) => c.tasks.length),
        numbers('Rate', (c) => rate(loadOf(c, c.spout)), 'What a spout emits, or a bolt executes'),
        numbers('Skew', skew, 'The busiest task’s rate over the mean'),
        ...figureColumns((c) => c.spout),
      ], components, (c) => ({ key: c.name, class: c === chosen && 'chosen' }))),
      componentDetail(page, chosen),
    ];
  });
}
