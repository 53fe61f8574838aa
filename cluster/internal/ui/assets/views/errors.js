// What has gone wrong, by kind, with the stack and the tuple.

import { h } from '../lib/dom.js';
import { ago, count, moment, plural } from '../lib/format.js';
import { icon } from '../lib/icons.js';
import { badge, banner, card, empty, facts, labelledCode, loaded, problems } from '../lib/parts.js';
import { link, linkWith, traceLink } from '../lib/route.js';
import { watchLetterCount } from './letters.js';

const RECENT_MS = 60_000;
// As in the workers, errors are of one kind if they begin alike but for their digits.
const LIKENESS_LENGTH = 200;

export const isRecent = (kind) => Date.now() - Date.parse(kind.last) < RECENT_MS;

const byLast = (a, b) => Date.parse(b.last) - Date.parse(a.last);

/** Joins what the tasks report of the same error, and the dead letters that it led to. The order is steady, newest kind first. */
export function kindsOf(failures) {
  const groups = new Map();
  for (const f of failures) {
    const likeness = JSON.stringify([f.culprit || f.component, f.cause, f.error.slice(0, LIKENESS_LENGTH).replace(/\d/g, '')]);
    groups.set(likeness, [...(groups.get(likeness) ?? []), f]);
  }
  return [...groups.values()].map((all) => {
    const own = all.sort(byLast).filter((f) => !f.culprit || f.culprit === f.component), told = own.length ? own : all;
    const oldest = all.reduce((a, b) => (Date.parse(b.first) < Date.parse(a.first) ? b : a));
    const letters = all.filter((f) => f.position), total = (list) => list.reduce((n, f) => n + f.count, 0);
    return {
      ...told[0], key: oldest.id, first: oldest.first, component: told[0].culprit || told[0].component, count: total(told),
      reporters: all.map((f) => f.component), tasks: [...new Set(own.map((f) => f.task))].sort((a, b) => a - b),
      trace_id: all.find((f) => f.trace_id)?.trace_id, letter: letters[0], givenUp: total(letters),
    };
  }).sort((a, b) => Date.parse(b.first) - Date.parse(a.first));
}

/** Marks the frame that panicked: the first after the runtime's own. */
function markedStack(stack) {
  const lines = stack.split('\n'), panic = lines.findLastIndex((line) => line.startsWith('panic('));
  const at = lines.findIndex((line, i) => panic >= 0 && i > panic && !/^(\t|runtime\.|$)/.test(line));
  if (at < 0) return stack;
  return [`${lines.slice(0, at).join('\n')}\n`, h('mark', lines.slice(at, at + 2).join('\n')), `\n${lines.slice(at + 2).join('\n')}`];
}

function kindRow(kind, name, opened) {
  const { letter } = kind;
  return h('details.kind', { key: kind.key, mounted: (el) => (el.open = opened) },
    h('summary', icon('chevron'), h('span', badge(kind.cause, 'bad')), h('span.name', kind.component), h('code.message', kind.error),
      h('span.number', `${count(kind.count)}×`), h('span.number', { class: !isRecent(kind) && 'muted' }, ago(kind.last))),
    h('div.detail', { steady: true },
      h('div.spread', facts([
        ['Last', moment(kind.last)], ['First', moment(kind.first)], ['Tasks', kind.tasks.join(', ')],
        letter && ['Given up', plural(kind.givenUp, 'record')], letter && ['Latest dead letter', `${letter.component} at ${letter.position}`],
      ]), kind.trace_id ? h('a.button', { href: traceLink(name, kind.trace_id) }, 'Open its trace') : h('span.muted', 'Its tree was not sampled')),
      labelledCode('Error', kind.error),
      labelledCode('Tuple', kind.tuple || letter?.tuple),
      kind.stack && labelledCode('Stack', kind.stack, markedStack(kind.stack))));
}

function deadLetters({ name }, { data, error }) {
  return [
    data?.total > 0 && banner({
      symbol: 'empty', class: 'letters', title: `${plural(data.total, 'dead letter')}.`,
      actions: h('a.button', { href: link({ name, tab: 'dead-letters' }) }, 'See their causes'),
    }, 'They are kept until they are replayed or discarded.'),
    problems(error && !error.isOutage ? [`dead letters cannot be counted: ${error.message}`] : data?.problems),
  ];
}

/** Dead letters outlast the list of errors, so an empty list does not show that nothing has failed. */
function noErrors({ data, error }) {
  if (data?.total > 0) return empty({ title: 'No errors are listed' }, 'Each dead letter has its own cause.');
  return empty(data && !data.problems && !error ? { symbol: 'check', title: 'Nothing has failed' } : { title: 'No errors are listed' },
    'Errors, panics and timeouts appear here, with the tuple that caused them.');
}

export function errorsView(page) {
  const { route, name, failures } = page, { component, open } = route.query;
  const letters = watchLetterCount(page);
  return [
    deadLetters(page, letters),
    card({
      title: component ? `Errors of ${component}` : 'Errors', note: 'Each kind with its latest occurrence.',
      tools: component && h('a.button.small', { href: linkWith(route, { component: '' }) }, 'Show all'),
    }, loaded(failures, (list) => {
      const kinds = kindsOf(list).filter((k) => !component || k.component === component || k.reporters.includes(component));
      if (!kinds.length) return noErrors(letters);
      return kinds.map((kind) => kindRow(kind, name, kind.key === open || kinds.length === 1));
    })),
  ];
}
