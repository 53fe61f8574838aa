// Activate, deactivate, rebalance and kill, each with a dialog.

import { call } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { sentence } from '../lib/format.js';
import { icon } from '../lib/icons.js';
import { redraw } from '../lib/live.js';
import { numbers, table } from '../lib/parts.js';

const MOST_COUNT = 2 ** 32 - 1, MOST_TASKS = 1024, MOST_WAIT_SECONDS = 86_400;

/** Says why the caller may change nothing, if that is so. */
export const readOnlyReason = (session) => session.role === 'viewer' && 'Your token has the role viewer, and changes need an operator.';

const countInput = (name, label, value, max = MOST_TASKS) => h('input', { type: 'number', name, 'aria-label': label, min: 1, max, required: true, value: String(value) });

function sizeFields({ workers, components }) {
  return [
    h('label.field', 'Workers', countInput('workers', 'Workers', workers, MOST_COUNT)),
    components.length > 0 && table([
      { title: 'Component', cell: (c) => h('span.name', c.name) },
      numbers('Executors', (c) => countInput(`executors:${c.name}`, `Executors of ${c.name}`, c.executors)),
      numbers('Tasks', (c) => countInput(`tasks:${c.name}`, `Tasks of ${c.name}`, c.tasks.length || c.executors)),
    ], components, (c) => ({ key: c.name })),
  ];
}

/** Sends only what was changed, since tasks that are not given may follow their executors. */
function sizeChange(form, { components }) {
  const changed = (field, before) => Object.fromEntries(components
    .map((c) => [c.name, Number(form.get(`${field}:${c.name}`)), before(c)]).filter(([, now, was]) => now !== was));
  return { workers: Number(form.get('workers')), executors: changed('executors', (c) => c.executors), tasks: changed('tasks', (c) => c.tasks.length || c.executors) };
}

const commands = {
  activate: { title: 'Activate', symbol: 'play', text: 'Its spouts start reading again.' },
  deactivate: { title: 'Deactivate', symbol: 'pause', text: 'Its spouts stop reading until you activate it. The tuples on their way finish, and the workers keep running.' },
  rebalance: {
    title: 'Rebalance', symbol: 'sliders', fields: sizeFields, change: sizeChange,
    text: 'It drains and starts again at the new size, and loses no tuple. Tasks that you leave alone follow the executors up, and down too unless their number was set.',
  },
  kill: {
    title: 'Kill', symbol: 'stop', danger: true,
    text: 'Its spouts stop, the tuples on their way get time to finish, and the workers end. This cannot be undone.',
    fields: () => h('label.field', 'Seconds to wait at most', h('input.wide', { type: 'number', name: 'wait', min: 0, max: MOST_WAIT_SECONDS, placeholder: 'message timeout' })),
    change: (form) => (form.get('wait') ? { wait_ms: 1000 * Number(form.get('wait')) } : {}),
  },
};

/** A pool's sizes are in its pipeline's file. */
const placeAgain = {
  title: 'Rebalance',
  text: 'It drains and starts again at the same size, spread over the nodes. To resize it, change its pool in the pipeline and use gale cdc apply.',
};

const describe = (command, topology) => (command === 'rebalance' && topology.pipeline ? placeAgain : commands[command]);

/** Says why the server would refuse a command, if it would. */
function obstacle(command, { state, pipeline, next_deployment: next, next_waits: waits }) {
  if (command === 'kill') return pipeline && state !== 'draining' && `It is a pool of the pipeline ${pipeline}. Use gale cdc delete, or deactivate it.`;
  if (['finished', 'failed', 'draining', 'unconfirmed'].includes(state)) return `It is ${state}.`;
  return command === 'rebalance' && next && !waits && 'Another change is under way.';
}

// The open dialog keeps the sizes that it began with, so that updates do not change what is being typed.
let open = null;

export function closeDialog() {
  document.querySelector('dialog')?.close();
  open = null;
}

async function send(event, { path, session }) {
  event.preventDefault();
  const asked = open;
  if (asked.busy) return;
  const change = asked.form.change?.(new FormData(event.target), asked) ?? {};
  Object.assign(asked, { busy: true, error: '' });
  redraw();
  try {
    await call(path(asked.command), { ...change, submitted: asked.submitted });
    if (open === asked) closeDialog();
    if (asked.command === 'kill' && !session.local) location.hash = '#/';
  } catch (error) {
    Object.assign(asked, { busy: false, error: sentence(error.message) });
  }
  redraw();
}

function dialog(page) {
  const { title, text, fields, danger } = open.form;
  const dismiss = (event) => {
    event.preventDefault();
    closeDialog();
    redraw();
  };
  return h('dialog', { 'aria-labelledby': 'dialog-title', mounted: (el) => el.showModal(), oncancel: dismiss },
    h('form', { onsubmit: (event) => send(event, page) },
      h('h2', { id: 'dialog-title' }, `${title} ${page.name}?`),
      h('p.muted', text),
      fields?.(open),
      open.error && h('p.refusal', { role: 'alert' }, open.error),
      h('div.tools',
        h('button', { type: 'button', onclick: dismiss, autofocus: danger }, 'Cancel'),
        h('button.primary', { type: 'submit', class: danger && 'danger', 'aria-disabled': Boolean(open.busy), autofocus: !fields }, title))));
}

export function actions(page) {
  const { topology, session, metrics } = page;
  if (open && open.submitted !== topology.submitted) closeDialog(); // this is another topology of the same name
  const readOnly = readOnlyReason(session);
  const button = (command) => {
    const { title, symbol, danger } = commands[command];
    const reason = readOnly || obstacle(command, topology);
    const onclick = () => {
      if (reason) return;
      open = {
        command, form: describe(command, topology), submitted: topology.submitted,
        workers: topology.workers?.length || 1, components: metrics.data?.components ?? [],
      };
      redraw();
    };
    return h('button', { class: danger && 'danger', 'data-command': command, 'aria-disabled': Boolean(reason), title: reason, onclick }, icon(symbol), title);
  };
  const paused = topology.state === 'inactive' || topology.state === 'halted' || topology.workers?.some((w) => w.state === 'inactive');
  return h('div.tools',
    readOnly && h('span.muted', 'Changes need an operator’s token'),
    button(paused ? 'activate' : 'deactivate'), !session.local && button('rebalance'), button('kill'),
    open && dialog(page));
}
