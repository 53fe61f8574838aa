// Change data capture: each pool, and the sources and tables that most need a look.

import { call } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { NONE, count, plural, seconds, sentence, size } from '../lib/format.js';
import { changing, watch } from '../lib/live.js';
import { banner, card, code, empty, loaded, select, stats } from '../lib/parts.js';
import { link, linkWith, replaceAddress } from '../lib/route.js';
import { TROUBLES, poolTable, sourceTable, tableTable } from './cdctables.js';

const PROGRESS_MS = 2000, KNOWN_MS = 5000, MOST_BANNERS = 5;
// A list has one of these lengths, and grows to the next on request.
const LENGTHS = { sources: [5, 50, 200, 500], tables: [50, 200, 500] };
const ORDERS = [['', 'Worst first'], ['freshness', 'Stalest first'], ['backlog', 'Most backlog first'], ['errors', 'Most errors first'], ['name', 'By name']];

/** Watches which pools there are, without troubling their workers. */
export const knownPools = () => watch('cdc?cached=true&limit=0', { every: KNOWN_MS });

const lengthOf = (route, list) => LENGTHS[list].find((n) => n >= Number(route.query[list] ?? 0)) ?? LENGTHS[list][0];

/** The last answer stays in view while that for another choice loads, so typing goes on undisturbed. */
function watchProgress(route) {
  const { filter, sort, pipeline, pool } = route.query, limit = Math.max(lengthOf(route, 'sources'), lengthOf(route, 'tables'));
  const path = `cdc?${new URLSearchParams(Object.entries({ filter, sort, pipeline, pool, limit }).filter(([, value]) => value))}`;
  const progress = watch('cdc', { every: PROGRESS_MS, load: () => call(path) });
  if (progress.path !== path && !progress.busy) Object.assign(progress, { path, asked: null });
  return progress;
}

function headline(pools) {
  const total = (valueOf) => pools.reduce((n, p) => n + (valueOf(p) ?? 0), 0), worst = (field) => Math.max(...pools.map((p) => p[field]));
  const all = (list) => total((p) => Object.values(p[list]).reduce((a, b) => a + b, 0));
  const troubles = (list, otherwise) => {
    const found = Object.keys(TROUBLES).map((state) => [total((p) => p[list][state]), state]).filter(([n]) => n > 0);
    return found.length ? h('span.bad-text', found.map(([n, state]) => `${count(n)} ${state}`).join(', ')) : otherwise;
  };
  const waiting = total((p) => p.raw_folders + p.deltas_due + p.snapshots_due + p.loads_due);
  const whole = (text) => (pools.some((p) => ['down', 'degraded', 'inactive'].includes(p.state)) ? h('span.warn-text', 'as far as is known') : text);
  return stats([
    ['Sources', count(all('sources')), troubles('sources', 'none is failing')],
    ['Tables', count(all('tables')), troubles('tables', `${count(total((p) => p.tables.current))} current`)],
    ['Lake freshness', seconds(worst('freshness_seconds')), whole('of the stalest table')],
    ['Warehouse freshness', all('loads') ? seconds(worst('load_freshness_seconds')) : NONE, all('loads') ? troubles('loads', 'of the stalest table') : 'nothing is loaded'],
    ['Backlog', count(waiting), whole(`${size(total((p) => p.raw_bytes))} waits in raw`)],
    ['Errors', count(total((p) => p.errors)), `${plural(total((p) => p.quarantined), 'event')} quarantined`],
  ]);
}

/** The pools of one topology share their problems. Those beyond the first few are in the table of pools. */
function poolBanners(pools) {
  const troubled = Map.groupBy(pools.filter((p) => p.problems).sort((a, b) => (b.state === 'down') - (a.state === 'down')), (p) => p.topology);
  return [...troubled].slice(0, MOST_BANNERS).map(([name, [pool, ...others]]) => banner({
    key: name, tone: pool.state === 'down' ? 'bad' : 'warn', symbol: 'alert',
    title: `${pool.pool && !others.length ? `The pool ${pool.pool}` : name} is ${pool.state}.`,
    actions: h('a.button', { href: link({ name, tab: 'workers' }) }, 'See its workers'),
  }, pool.problems.map(sentence).join(' '), pool.tables.unknown > 0 && ' What is unknown shows the last figures that were heard.'));
}

function inactiveBanner(pools) {
  const inactive = pools.filter((p) => p.state === 'inactive');
  return inactive.length > 0 && banner({
    key: 'inactive pools', tone: 'warn', symbol: 'alert',
    title: inactive.length > 1 ? `${count(inactive.length)} pools are inactive.` : `The pool ${inactive[0].pool} is inactive.`,
    actions: h('a.button', { href: link({ name: inactive[0].topology }) }, 'Open its topology'),
  }, 'No changes are read until it is activated, so its tables fall behind their sources.');
}

function choices(route, pools) {
  const { filter = '', sort = '', pipeline = '', pool = '' } = route.query;
  const choose = (changesOf) => changing((event) => replaceAddress(linkWith(route, changesOf(event.target.value))));
  const several = pools.some((p) => p.pipeline !== pools[0].pipeline);
  const places = new Map(pools.filter((p) => p.pool).map((p) => [`${p.pipeline}/${p.pool}`, several ? `${p.pipeline} / ${p.pool}` : p.pool]));
  const chosen = pool && `${pipeline}/${pool}`;
  if (chosen && !places.has(chosen)) places.set(chosen, pool);
  return h('div.tools.choices',
    h('input', {
      type: 'search', placeholder: 'Filter by name or state', 'aria-label': 'Filter the sources and tables', maxlength: 200, value: filter,
      oninput: choose((filter) => ({ filter })),
    }),
    (places.size > 1 || chosen) && select('Pool', [['', 'All pools'], ...places], chosen, choose((place) => ({ pipeline: place.split('/')[0], pool: place.split('/')[1] }))),
    select('Order', ORDERS, sort, choose((sort) => ({ sort }))));
}

function listCard(route, progress, list, title, draw) {
  const length = lengthOf(route, list), rows = progress[list].slice(0, length), matched = progress[`${list}_matched`];
  const longer = LENGTHS[list].find((n) => n > length), narrowed = route.query.filter || route.query.pool;
  return card({ title, note: count(matched) },
    rows.length ? draw(rows, progress.pools, progress.sources) : empty({ title: narrowed ? `No ${list} match` : `No ${list} are known yet` }),
    matched > rows.length && h('footer', h('span.muted', `The first ${count(rows.length)} of ${count(matched)}.${longer ? '' : ' The filter finds the others.'}`),
      longer && h('button.small', { 'aria-label': `Show more ${list}`, onclick: changing(() => replaceAddress(linkWith(route, { [list]: longer }))) }, 'Show more')));
}

export function cdcView(route) {
  const watched = watchProgress(route), names = new Set(watched.data?.pools.map((p) => p.pipeline).filter(Boolean));
  return h('div.stack.cdc',
    h('div.heading', h('h1', 'Change data capture'), h('span.muted.about', [...names].join(' · '))),
    loaded(watched, (progress) => (progress.pools.length ? [
      h('div.stack.tight', poolBanners(progress.pools), inactiveBanner(progress.pools)),
      headline(progress.pools),
      card({ title: 'Pools', note: 'Raw, deltas and snapshots count what waits in each stage.' }, poolTable(progress.pools)),
      choices(route, progress.pools),
      listCard(route, progress, 'sources', 'Sources', sourceTable),
      listCard(route, progress, 'tables', 'Tables', tableTable),
    ] : h('div.card', empty({ symbol: 'database', title: 'No pipeline is running' }, 'Apply a file with a cdc section, and its pools appear here.', code('Command', 'gale cdc apply pipeline.yaml'))))));
}
