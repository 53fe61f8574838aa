// The pieces that views are made of.

import { h } from './dom.js';
import { percent, sentence } from './format.js';
import { icon } from './icons.js';

const tones = new Map(Object.entries({
  running: 'good', up: 'good', leader: 'good', reading: 'good', current: 'good',
  starting: 'info', updating: 'info', finished: 'info', snapshotting: 'info', behind: 'info', unloaded: 'info',
  waiting: 'warn', degraded: 'warn', draining: 'warn', suspect: 'warn', restarting: 'warn', unknown: 'warn',
  unconfirmed: 'warn', full: 'bad',
  failed: 'bad', halted: 'bad', stalled: 'bad', fenced: 'bad', down: 'bad', failing: 'bad', paused: 'bad', quarantined: 'bad',
}));

/** The capacity from which the server takes a task to have no room left. */
export const SATURATED = 0.8;

export const state = (name) => h('span.state', { class: tones.get(name) }, name);

export const badge = (text, tone) => h('span.badge', { class: tone }, text);

export function card({ title, note, tools, ...props }, ...body) {
  return h('section.card', { 'aria-label': title, ...props },
    h('header', h('h2', title), note && h('span.muted', note), tools && h('div.tools', tools)), ...body);
}

export function banner({ tone, symbol, title, actions, ...props }, ...body) {
  return h('div.banner', { ...props, class: [tone, props.class] },
    icon(symbol), h('div.words', h('strong', title), ' ', h('span', ...body)), actions && h('div.tools', actions));
}

export const problems = (list) => list?.length > 0 && banner({ tone: 'warn', symbol: 'alert', title: 'This may be incomplete.' }, list.map(sentence).join(' '));

export function empty({ symbol = 'empty', title }, ...body) {
  return h('div.empty', icon(symbol), h('h3', title), body.map((part) => h('div', part)));
}

/** Draws what is watched once it is there, and until then that it loads or why it does not. */
export function loaded({ data, error }, draw) {
  if (data !== undefined) {
    return [error && !error.isOutage && banner({ tone: 'warn', symbol: 'alert', title: 'This is no longer updated.' }, sentence(error.message)), draw(data)];
  }
  if (error) return empty({ symbol: 'alert', title: 'This could not be loaded' }, sentence(error.message));
  return h('div.loading', { role: 'status', 'aria-label': 'Loading' }, h('i'), h('i'), h('i'));
}

/** A column is {title, cell, number, hint}. What below gives for a row goes under it, across all columns. */
export function table(columns, rows, rowProps, { below, ...props } = {}) {
  const shown = columns.filter(Boolean);
  const align = (column) => ({ class: [column.number && 'number', column.class] });
  const cell = (column, row) => h('td', { ...align(column), 'data-label': column.title || null }, column.cell(row));
  return h('div.scroller', h('table', props,
    h('thead', h('tr', shown.map((c) => h('th', { ...align(c), scope: 'col', title: c.hint }, c.title)))),
    h('tbody', rows.flatMap((row) => {
      const own = rowProps(row), more = below?.(row);
      return [h('tr', own, shown.map((c) => cell(c, row))), more && h('tr.below', { key: `below ${own.key}` }, h('td', { colspan: shown.length }, more))];
    }))));
}

export const numbers = (title, cell, hint) => ({ title, cell, hint, number: true });

export function meter(share, label, tone) {
  return h('span.meter', { class: tone }, h('span.track', h('i', { style: { width: `${100 * Math.min(share || 0, 1)}%` } })), h('span.value', label));
}

export const capacity = (share) => meter(share, percent(share), share >= SATURATED && 'warn');

/** Shows a count of bad things, which stands out unless it is zero. */
export const trouble = (n, format) => h('span', { class: n > 0 ? 'bad-text' : 'muted' }, format(n));

/** Choices are [label, href, chosen]. */
export function segments(label, choices) {
  return h('nav.segments', { 'aria-label': label }, choices.map(([text, href, chosen]) => h('a', { href, 'aria-current': chosen && 'true' }, text)));
}

export function select(label, options, value, onchange, props) {
  return h('select', { 'aria-label': label, value, onchange, ...props }, options.map(([value, text]) => h('option', { key: value, value }, text)));
}

export function facts(pairs) {
  return h('dl.facts', pairs.filter((pair) => pair?.[1] || pair?.[1] === 0).map(([name, value]) => h('div', { key: name }, h('dt', name), h('dd', value))));
}

export function stats(list) {
  return h('dl.stats', list.map(([name, value, note]) => h('div', h('dt', name), h('dd.figure', value), h('dd.muted', note))));
}

const COPIED_MS = 1500;

async function copy(button, text) {
  try {
    await navigator.clipboard.writeText(text);
    button.dataset.copied = '';
    setTimeout(() => delete button.dataset.copied, COPIED_MS);
  } catch { // there is no clipboard over plain HTTP, so leave it to the keyboard
    getSelection().selectAllChildren(button.previousSibling);
  }
}

/** Shows text that can be copied. Content, if given, is the same text marked up. */
export function code(label, text, content = text) {
  return h('div.code', h('pre', { 'aria-label': label }, content),
    h('button.quiet', { type: 'button', 'aria-label': `Copy: ${label}`, title: 'Copy', onclick: (e) => copy(e.currentTarget, text) }, icon('copy')));
}

export const labelledCode = (label, text, content) => text && h('div', h('h4', label), code(label, text, content));
