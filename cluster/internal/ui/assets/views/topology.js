// What every tab of a topology has: its name, state, actions and tabs.

import { topologyPath } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { ago, plural, sentence } from '../lib/format.js';
import { watch } from '../lib/live.js';
import { badge, banner, empty, loaded, state } from '../lib/parts.js';
import { link } from '../lib/route.js';
import { actions } from './actions.js';
import { checkpointsView } from './checkpoints.js';
import { componentsView } from './components.js';
import { errorsView, kindsOf } from './errors.js';
import { lettersView } from './letters.js';
import { logsView } from './logs.js';
import { overview } from './overview.js';
import { settingsView } from './settings.js';
import { traceView } from './trace.js';
import { tracesView } from './traces.js';
import { workersView } from './workers.js';

const tabs = new Map([
  ['', ['Overview', overview]],
  ['components', ['Components', componentsView]],
  ['errors', ['Errors', errorsView]],
  ['dead-letters', ['Dead letters', lettersView]],
  ['checkpoints', ['Checkpoints', checkpointsView]],
  ['traces', ['Traces', (page) => (page.route.id ? traceView(page) : tracesView(page))]],
  ['logs', ['Logs', logsView]],
  ['workers', ['Workers', workersView]],
  ['config', ['Configuration', settingsView]],
]);

function heading(page) {
  const { topology: t, session } = page;
  const about = session.local ? [`started ${ago(t.submitted)}`]
    : [`version ${t.version}`, plural(t.workers?.length ?? 0, 'worker'), `pool ${t.pool}`, `submitted ${ago(t.submitted)}`];
  return h('div.heading', h('h1', t.name), state(t.state), h('span.muted.about', [...about, t.guarantee].filter(Boolean).join(' · ')), actions(page));
}

function tabBar({ route, failures }) {
  const kinds = kindsOf(failures.data ?? []).length;
  return h('nav.tabs', { 'aria-label': 'Topology' }, [...tabs].map(([tab, [title]]) => h('a',
    { href: link({ name: route.name, tab }), 'aria-current': tab === route.tab && 'page' }, title, tab === 'errors' && kinds > 0 && badge(kinds, 'bad'))));
}

export function topologyView(route, session) {
  const path = (...parts) => topologyPath(route.name, ...parts);
  const status = watch(path());
  if (status.error?.status === 404) {
    return empty({ title: `There is no topology “${route.name}”` }, 'It may have been killed.', h('a', { href: '#/' }, 'See what is running'));
  }
  const metrics = watch(path('metrics')), failures = watch(path('errors'));
  return loaded(status, (topology) => {
    const page = { route, session, path, topology, metrics, failures, name: route.name };
    const view = tabs.get(route.tab)?.[1] ?? (() => empty({ title: 'There is no such page' }));
    const tone = ['failed', 'halted', 'stalled'].includes(topology.state) ? 'bad' : 'warn';
    return h('div.stack', { key: route.name },
      h('div', heading(page), tabBar(page)),
      topology.reason && banner({ tone, symbol: 'info', title: `It is ${topology.state}.` }, sentence(topology.reason)),
      topology.failure && topology.failure !== topology.reason && banner({ tone: 'bad', symbol: 'alert', title: 'The last change failed to start.' }, sentence(topology.failure)),
      (topology.warnings ?? []).map((text) => banner({ tone: 'warn', symbol: 'alert', class: 'warning', title: 'Warning.' }, sentence(text))),
      h('div.stack', { key: `${route.tab}/${route.id}` }, view(page)));
  });
}
