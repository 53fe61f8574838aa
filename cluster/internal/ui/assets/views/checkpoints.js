// The Checkpoints tab: a topology's checkpoints, the state that they hold, and its watermarks.

import { h } from '../lib/dom.js';
import { NONE, ago, count, dateTime, latency, percent, seconds, size } from '../lib/format.js';
import { card, empty, facts, numberColumn, stats, table } from '../lib/parts.js';
import { withMetrics } from './components.js';
import { waitBanners } from './records.js';

/** Finds a metric of the whole topology. The engine reports those among the own metrics of one component. */
const engineMetric = ({ components }, name) => components.map((c) => c.own?.[name]).find(Boolean);

/** Returns a row for each component, followed by a row for each of its tasks if it has several. */
const withTasks = (components) =>
  components.flatMap((c) => [
    { ...c, key: c.name, label: h('span.name', c.name) },
    ...(c.tasks.length > 1 ? c.tasks : []).map((task) => ({
      ...task,
      key: `${c.name}/${task.id}`,
      label: h('span.muted', `${c.name}, task ${task.id}`),
    })),
  ]);

function checkpoints({ topology }, metrics) {
  const [done, took, rollbacks] = ['checkpoints', 'checkpoint_duration', 'rollbacks'].map((name) =>
    engineMetric(metrics, `gale_${name}`),
  );
  const { checkpoints: store } = topology;
  const last = metrics.last_checkpoint;
  if (!store && !done && !rollbacks) {
    return card(
      { title: 'Checkpoints' },
      empty(
        { title: 'No checkpoints are reported' },
        'A topology takes them if it is exactly-once, if a bolt has state, ' +
          'or if its sources keep their position in a store.',
      ),
    );
  }
  return [
    stats([
      ['Last checkpoint', last ? ago(last) : NONE, last ? dateTime(last) : 'none since the workers started'],
      ['Checkpoints', count(done?.value ?? 0), 'completed'],
      ['Checkpoint p99', latency(took?.latency?.p99_ms), 'until it is durable'],
      ['Rollbacks', count(rollbacks?.value ?? 0), 'after a failure'],
    ]),
    card(
      { title: 'Checkpoints' },
      h(
        'div.detail.plain',
        facts([
          ['Guarantee', topology.guarantee],
          ['Kept in', store ? h('code', store.url) : 'Memory, so they end with the run'],
          ['Only on the node', store?.node],
          ['Endpoint', store?.endpoint],
          ['Region', store?.region],
        ]),
      ),
    ),
  ];
}

function hitRate({ own }) {
  const [hits, misses] = ['hits', 'misses'].map((name) => own?.[`gale_state_cache_${name}`]?.value ?? 0);
  return hits + misses ? percent(hits / (hits + misses)) : NONE;
}

function stateCard({ components }) {
  const stateful = components.filter((c) => c.own?.gale_state_keys);
  const figure = (name, format) => (row) => (row.own?.[name] ? format(row.own[name]) : NONE);
  if (!stateful.length) return false;
  return card(
    { title: 'State', note: 'Keyed state, as of the last checkpoint.' },
    table(
      [
        { title: 'Component', cell: (row) => row.label },
        numberColumn(
          'Keys',
          figure('gale_state_keys', (m) => count(m.value)),
        ),
        numberColumn(
          'Size',
          figure('gale_state_size_bytes', (m) => size(m.value)),
        ),
        numberColumn(
          'In memory',
          figure('gale_state_memory_bytes', (m) => size(m.value)),
          'An estimate for the keys and values in memory',
        ),
        numberColumn(
          'On disk',
          figure('gale_state_disk_bytes', (m) => (m.value ? size(m.value) : NONE)),
          'The files of state that has outgrown memory',
        ),
        numberColumn('Cache hits', hitRate, 'The share of reads of state on disk that found their key in memory'),
        numberColumn(
          'Pause p99',
          figure('gale_checkpoint_pause', (m) => latency(m.latency?.p99_ms)),
          'How long a checkpoint stops the task',
        ),
      ],
      withTasks(stateful),
      (row) => ({ key: row.key }),
    ),
  );
}

function watermarksCard({ topology }, { components, time }) {
  const timed = components.filter((c) => c.watermark || topology.waits?.some((w) => w.component === c.name));
  if (!timed.length) {
    return card(
      { title: 'Watermarks' },
      empty(
        { title: 'No component has a watermark' },
        'A spout with an event time has one from its first record until its input ends.',
      ),
    );
  }
  const gap = (later, { watermark }) => {
    if (!watermark) return NONE;
    const behind = (later - Date.parse(watermark)) / 1000;
    return behind < 0 ? `${seconds(-behind)} ahead` : seconds(behind);
  };
  const rows = withTasks(timed);
  const newest = Math.max(...rows.map((row) => Date.parse(row.watermark)).filter(isFinite));
  return card(
    { title: 'Watermarks', note: 'A component’s is the earliest among its tasks that have one.' },
    table(
      [
        { title: 'Component', cell: (row) => row.label },
        { title: 'Watermark', cell: (row) => (row.watermark ? h('code', row.watermark) : h('span.muted', 'none')) },
        numberColumn('Behind the clock', (row) => gap(Date.parse(time), row)),
        numberColumn(
          'Behind the newest',
          (row) => gap(newest, row),
          'How far it is behind the latest watermark of any task',
        ),
      ],
      rows,
      (row) => ({ key: row.key }),
    ),
  );
}

export function checkpointsView(page) {
  return withMetrics(page, (metrics) => [
    checkpoints(page, metrics),
    stateCard(metrics),
    h('div.stack.tight', waitBanners(page.topology)),
    watermarksCard(page, metrics),
  ]);
}
