// The Overview tab: the bottleneck, recent errors, the main figures, the graph and the charts.

import { h } from '../lib/dom.js';
import { NONE, ago, clock, count, latency, percent, rate, size } from '../lib/format.js';
import { banner, stats } from '../lib/parts.js';
import { link } from '../lib/route.js';
import { failureBanners, restartBanner, restartFigure } from './alerts.js';
import { componentDetail, withMetrics } from './components.js';
import { isRecent } from './errors.js';
import { graphCard } from './graph.js';
import { historyCard } from './history.js';
import { recordsCard, waitBanners } from './records.js';

function bottleneckBanner({ name, topology, failures }, { bottleneck: b }) {
  if (topology.stall) return false; // The banner above all tabs already gives the cause.
  if (b) {
    return banner(
      {
        tone: 'warn',
        symbol: 'gauge',
        class: 'bottleneck',
        title: `${b.component}${b.task ? ` (task ${b.task})` : ''} is the bottleneck.`,
        actions: h(
          'a.button',
          { href: link({ name, tab: 'components', query: { component: b.component } }) },
          'See its tasks',
        ),
      },
      `${b.reason} ${b.advice}`,
    );
  }
  if (topology.state === 'finished') {
    if (topology.failure) return false;
    return banner(
      { symbol: 'check', class: 'finished', title: 'It has finished.' },
      'Its spouts have reached the end of their input.',
    );
  }
  if (topology.state === 'inactive') {
    return banner({ symbol: 'pause', title: 'It is deactivated.' }, 'Its spouts read nothing until you activate it.');
  }
  // The rates take a few seconds to show an outage.
  if (failures.data?.some((failure) => failure.cause === 'outage' && isRecent(failure))) return false;
  return (
    topology.state === 'running' &&
    banner({ symbol: 'check', class: 'calm', title: 'No bottleneck.' }, 'The topology keeps up with its input.')
  );
}

function headline({ total, per_second: now, latency: took, pending, lag, blocked }, summary, restarts) {
  const period = summary?.counted_since ? `since ${clock(summary.counted_since)}` : 'in all';
  return stats([
    ['Emitted', rate(now.emitted), `${count(total.emitted)} ${period}`],
    ['Acked', rate(now.acked), `${count(total.acked)} ${period}`],
    [
      'Failed',
      h('span', { class: now.failed > 0 && 'bad-text' }, rate(now.failed)),
      `${count(total.failed)} ${period}, ${count(summary?.dead ?? total.dead_lettered)} given up`,
    ],
    ['Retried', rate(now.retried), `${count(total.retried)} ${period}`],
    ['Latency p99', latency(took.p99_ms), `p50 ${latency(took.p50_ms)}`],
    ['Pending trees', count(pending), `blocked ${percent(blocked)} of the time`],
    [
      'Source lag',
      lag === undefined ? NONE : count(lag),
      lag === undefined ? 'no source reports one' : 'waiting to be read',
    ],
    restarts,
  ]);
}

/** Draws the checkpoint figures, which the engine reports among the components' own metrics. */
function checkpointFigures({ topology }, { components, last_checkpoint: last }) {
  const all = (name) => components.map((c) => c.own?.[name]).filter(Boolean);
  const sum = (name) => all(name).reduce((total, m) => total + m.value, 0);
  const [took] = all('gale_checkpoint_duration').map((m) => m.latency);
  const pause = Math.max(0, ...all('gale_checkpoint_pause').map((m) => m.latency?.p99_ms ?? 0));
  const onDisk = sum('gale_state_disk_bytes');
  const stateSize = onDisk ? `${size(onDisk)} on disk` : size(sum('gale_state_size_bytes'));
  if (!took && !topology.checkpoints) return false;
  return stats([
    ['Checkpoints', count(sum('gale_checkpoints')), topology.checkpoints ? 'stored' : 'in memory, for this run'],
    ['Last checkpoint', last ? ago(last) : NONE, last ? clock(last) : 'none yet'],
    ['Checkpoint p99', latency(took?.p99_ms), pause ? `a task pauses ${latency(pause)}` : 'until it is durable'],
    ['Rollbacks', count(sum('gale_rollbacks')), 'after a failure'],
    ['Keys in state', count(sum('gale_state_keys')), stateSize],
  ]);
}

export function overview(page) {
  return withMetrics(page, (metrics) => {
    const chosen = metrics.components.find((c) => c.name === page.route.query.component);
    return [
      h(
        'div.stack.tight',
        restartBanner(page, metrics),
        bottleneckBanner(page, metrics),
        failureBanners(page),
        waitBanners(page.topology),
      ),
      headline(metrics.spouts, metrics.summary, restartFigure(page, metrics)),
      checkpointFigures(page, metrics),
      recordsCard(page.topology),
      graphCard(page, metrics),
      historyCard(page, metrics, chosen),
      chosen && componentDetail(page, chosen),
    ];
  });
}
