// Replaying and discarding dead letters, each after a confirmation.

import { call } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { plural, sentence } from '../lib/format.js';
import { changing, redraw, refresh } from '../lib/live.js';
import { banner } from '../lib/parts.js';

const REOPEN_MS = 120_000, REOPEN_POLL_MS = 500;

// The open confirmation and the last result are of one submission of one topology, and end with the page.
let state = {};
addEventListener('hashchange', () => (state = {}));

/** Starts a finished topology again. It is inactive, or it would end before its letters are queued. */
async function reopen(path) {
  const deployment = crypto.getRandomValues(new Uint32Array(3)).join(''); // at most 32 characters
  await call(path('reopen'), { deployment });
  for (const deadline = Date.now() + REOPEN_MS; Date.now() < deadline;) {
    const topology = await call(path());
    if (topology.deployment === deployment) return;
    if (topology.failed_deployment === deployment) throw new Error(`it failed to start again: ${topology.failure}`);
    await new Promise((resolve) => setTimeout(resolve, REOPEN_POLL_MS));
  }
  throw new Error('it has not started again yet; replay once it is inactive');
}

async function replay({ path, topology, session }, filter) {
  const finished = topology.state === 'finished' && !session.local;
  const reopened = topology.state === 'inactive' && topology.config?.['topology.dead.letters.only'] === 'true';
  if (finished) await reopen(path);
  const result = await call(`${path('dead-letters', 'replay')}?${filter}`, {});
  if (finished || reopened) await call(path('activate'), {});
  const malformed = result.total - result.replayable;
  return {
    title: `${plural(result.queued, 'dead letter')} queued for replay.`,
    notes: [
      malformed > 0 && `kept, with no record to replay: ${malformed}`,
      result.replayable > 0 && `kept, with no running spout to take them: ${result.replayable}`,
      ...(result.problems ?? []),
    ].filter(Boolean),
  };
}

async function discard({ path }, filter) {
  const result = await call(`${path('dead-letters')}?${filter}`, null, undefined, { method: 'DELETE' });
  return { title: `${plural(result.removed, 'dead letter')} discarded.`, notes: result.problems ?? [] };
}

const commands = {
  replay: {
    title: 'Replay', run: replay,
    text: 'The spout emits each record again, and one that fails again becomes a new dead letter. '
      + 'A topology that has finished starts again for these records only.',
  },
  discard: { title: 'Discard', run: discard, danger: true, text: 'This deletes for good, and cannot be undone.' },
};

async function send(event, page, listing) {
  event.preventDefault();
  const own = state, { asked } = own;
  if (asked.busy) return;
  asked.busy = true;
  redraw();
  try {
    own.outcome = await commands[asked.command].run(page, new URLSearchParams(asked.filter));
  } catch (error) {
    own.outcome = { title: `${commands[asked.command].title} failed.`, notes: [error.message] };
  }
  if (own.asked === asked) own.asked = null;
  refresh(listing);
}

function dialog(page, listing) {
  const { command, what, filter, busy } = state.asked, { title, text, danger } = commands[command];
  const dismiss = changing((event) => {
    event.preventDefault();
    event.target.closest('dialog').close();
    state.asked = null;
  });
  return h('dialog', { 'aria-labelledby': 'letters-title', mounted: (el) => el.showModal(), oncancel: dismiss },
    h('form', { onsubmit: (event) => send(event, page, listing) },
      h('h2', { id: 'letters-title' }, `${title} ${what}?`),
      h('p.muted', text, !filter.id && ' It includes those on other pages, and any that arrive before you confirm.'),
      h('div.tools',
        h('button', { type: 'button', onclick: dismiss, autofocus: danger }, busy ? 'Close' : 'Cancel'),
        h('button.primary', {
          type: 'submit', class: danger && 'danger', 'aria-disabled': Boolean(busy), autofocus: !danger,
        }, busy ? 'Working…' : title))));
}

/** Returns the parts of the page that change letters. A caller who may not do so gets none. */
export function letterActions(page, listing) {
  const { session, topology, route } = page, owner = `${topology.name} ${topology.submitted}`;
  if (state.owner !== owner) state = { owner };
  const may = session.role !== 'viewer' && (!session.pools || session.pools.includes(topology.pool));
  const running = !['failed', 'draining', 'unconfirmed'].includes(topology.state);
  const button = (command, label, what, filter) => h('button.small', {
    class: commands[command].danger && 'danger', 'data-letters': command,
    onclick: changing(() => (state.asked = { command, what, filter })),
  }, label);
  const { outcome } = state;
  return {
    forOne(letter) {
      const filter = { spout: letter.spout, id: letter.id }, what = 'this dead letter';
      const replayable = letter.record !== undefined || letter.wire;
      return may && h('div.tools',
        running && replayable && button('replay', 'Replay', what, filter), button('discard', 'Discard', what, filter));
    },
    forAll({ total, replayable }) {
      const { spout = '' } = route.query, what = `all dead letters of ${spout || topology.name}`;
      if (!may) return total > 0 && h('span.muted', 'Only an operator can replay or discard them');
      return [
        running && replayable > 0 && button('replay', 'Replay all', what, { spout }),
        total > 0 && button('discard', 'Discard all', what, { spout }),
      ];
    },
    dialog: may && state.asked && dialog(page, listing),
    outcome: outcome && banner({
      tone: outcome.notes.length > 0 && 'warn', symbol: outcome.notes.length ? 'alert' : 'check',
      class: 'outcome', role: 'status', title: outcome.title,
    }, outcome.notes.map(sentence).join(' ')),
  };
}
