// The cluster: its topologies, nodes and pools.

import { h } from '../lib/dom.js';
import { NONE, age, bytes, count, latency, plural, rate } from '../lib/format.js';
import { icon } from '../lib/icons.js';
import { watch } from '../lib/live.js';
import { badge, card, code, empty, loaded, meter, numbers, state, stats, table, trouble } from '../lib/parts.js';
import { link } from '../lib/route.js';

const sum = (list, valueOf) => list.reduce((total, item) => total + valueOf(item), 0);
const share = (used, most) => meter(used / most, `${count(used)} of ${count(most)}`, used >= most && 'warn');

function summary(nodes, topologies) {
  const supervisors = nodes.filter((n) => n.role === 'supervisor'), nimbuses = nodes.filter((n) => n.role === 'nimbus');
  const inState = (name) => topologies.filter((t) => t.state === name).length;
  const perSecond = (field) => rate(sum(topologies, (t) => t.spouts.per_second[field]));
  const stalled = inState('stalled') > 0 && h('span.bad-text', `, ${inState('stalled')} stalled`);
  return stats([
    ['Topologies', count(topologies.length), [`${inState('running')} running`, stalled]],
    ['Acked', perSecond('acked'), `${perSecond('failed')} failed, ${perSecond('retried')} retried`],
    ['Supervisors', count(supervisors.length), `${supervisors.filter((n) => n.state === 'up').length} up`],
    ['Workers', count(sum(supervisors, (n) => n.workers)), `of ${plural(sum(supervisors, (n) => n.slots), 'slot')}`],
    ['Leader', h('span.long', nimbuses.find((n) => n.state === 'leader')?.name ?? NONE), `${nimbuses.filter((n) => n.state === 'standby').length} on standby`],
  ]);
}

function topologyTable(topologies) {
  if (!topologies.length) {
    return empty({ title: 'No topologies yet' }, 'Submit a YAML file, a Go package or a binary, and it appears here.', code('Command', 'gale submit topology.yaml'));
  }
  return table([
    { title: 'Name', cell: (t) => h('a.name', { href: link(t) }, t.name) },
    { title: 'State', cell: (t) => [state(t.state), t.reason && h('div.muted.reason', t.reason)] },
    {
      title: 'Bottleneck',
      cell: ({ name, bottleneck: b }) => (b ? h('a', { href: link({ name, query: { component: b.component } }), title: b.reason }, badge([icon('gauge'), b.component], 'warn')) : h('span.muted', NONE)),
    },
    numbers('Emitted', (t) => rate(t.spouts.per_second.emitted)),
    numbers('Acked', (t) => rate(t.spouts.per_second.acked)),
    numbers('Failed', (t) => trouble(t.spouts.per_second.failed, rate)),
    numbers('Retried', (t) => rate(t.spouts.per_second.retried), 'Failed calls that bolts tried again'),
    numbers('Latency p99', (t) => latency(t.spouts.latency.p99_ms)),
    numbers('Workers', (t) => t.workers?.length ?? 0),
    { title: 'Pool', cell: (t) => t.pool },
    numbers('Age', (t) => age(t.submitted)),
  ], topologies, (t) => ({ key: t.name }));
}

const nodeTable = (nodes) => table([
  { title: 'Name', cell: (n) => h('span.name', { title: n.address }, n.name) },
  { title: 'Role', cell: (n) => n.role },
  { title: 'State', cell: (n) => [state(n.state), n.reason && h('div.muted.reason', n.reason)] },
  { title: 'Pool', cell: (n) => n.pool ?? NONE },
  { title: 'Slots in use', cell: (n) => (n.slots ? share(n.workers, n.slots) : NONE) },
  numbers('CPUs', (n) => n.cpus || NONE),
  numbers('Memory', (n) => (n.memory_mb ? bytes(n.memory_mb * 2 ** 20) : NONE)),
  { title: 'Platform', cell: (n) => n.platform ?? NONE },
  { title: 'Version', cell: (n) => n.version },
  numbers('Up for', (n) => (n.started ? age(n.started) : NONE)),
], nodes, (n) => ({ key: `${n.role} ${n.name}` }));

const poolTable = (pools) => table([
  { title: 'Name', cell: (p) => h('span.name', p.name) },
  numbers('Nodes', (p) => p.nodes),
  numbers('Workers', (p) => p.workers),
  numbers('Quota', (p) => (p.quota ? share(p.workers, p.quota) : h('span.muted', 'none'))),
], pools, (p) => ({ key: p.name }));

export function clusterView() {
  const cluster = watch('cluster'), listing = watch('topologies?metrics=true');
  return [
    h('div.heading', h('h1', 'Cluster')),
    loaded(cluster, ({ nodes, pools }) => loaded(listing, (topologies) => [
      summary(nodes ?? [], topologies ?? []),
      card({ title: 'Topologies' }, topologyTable(topologies ?? [])),
      card({ title: 'Nodes' }, nodeTable(nodes ?? [])),
      card({ title: 'Pools' }, pools?.length ? poolTable(pools) : empty({ title: 'No supervisor has joined' }, 'Start one with gale supervisor.')),
    ])),
  ];
}
