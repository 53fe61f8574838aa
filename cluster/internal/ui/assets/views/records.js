// What became of the records that were read, and which inputs the windows wait for.

import { h } from '../lib/dom.js';
import { count } from '../lib/format.js';
import { banner, card, facts, numbers, table, trouble } from '../lib/parts.js';

export const waitBanners = ({ waits = [] }) => waits.map((wait) => banner(
  { key: wait.component, symbol: 'info', class: 'event-time', title: 'Event time.' }, `${wait.reason}.`));

export function recordsCard({ summary: s }) {
  if (!s) return false;
  const totals = ['Read', 'Written', 'Filtered', 'Late', 'Dead'].map((name) => [name, count(s[name.toLowerCase()])]);
  return card({ title: 'Records', class: 'records', note: s.settled ? s.text : 'So far. Some may be on their way.' },
    table([
      { title: 'Component', cell: (c) => h('span.name', c.name) },
      numbers('In', (c) => count(c.in), 'What a spout has read, or a bolt is done with'),
      numbers('Out', (c) => count(c.out)),
      numbers('Filtered', (c) => count(c.filtered)),
      numbers('Late', (c) => count(c.late)),
      numbers('Failed', (c) => trouble(c.failed, count)),
    ], s.components, (c) => ({ key: c.name })),
    h('footer', facts(totals), (s.notes ?? []).map((note) => h('p.muted', `Note: ${note}.`))));
}
