// Signing in by a link or a token, and out again.

import { call } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { sentence } from '../lib/format.js';
import { forgetAll, redraw } from '../lib/live.js';
import { code, loaded } from '../lib/parts.js';
import { link, replaceAddress } from '../lib/route.js';
import { recall, remember } from '../lib/storage.js';

let notice = '', redeeming = false;

export const isSigningIn = () => redeeming;

export function signOut(why = '') {
  remember('token', null);
  forgetAll();
  notice = why;
}

/** Ends the token on the server too, and says so if it could not. */
export async function endSession() {
  try {
    await call('session/sign-out', {});
    signOut();
  } catch (error) {
    signOut(error.status === 401 ? '' : `This browser has forgotten its token, but the token may work until it expires: ${error.message}.`);
  }
  redraw();
}

const redeem = async (code) => (await call('session/token', { code }, null)).token;

async function signIn(getToken) {
  try {
    remember('token', await getToken());
    forgetAll();
    notice = '';
  } catch (error) {
    notice = sentence(error.message);
  }
}

/** A browser that is signed in stays so if the link has been used. */
export async function followSignInLink() {
  const given = new URLSearchParams(location.hash.slice(1));
  if (!given.has('signin')) return;
  replaceAddress(given.get('topology') ? link({ name: given.get('topology') }) : '#/');
  redeeming = true;
  redraw();
  await signIn(() => redeem(given.get('signin')));
  redeeming = false;
}

/** Trades a pasted token for a browser's, so that the stronger one is not stored. */
async function trade(token) {
  if (!/^[ -~]+$/.test(token)) throw new Error('a token has only ASCII letters, digits and punctuation');
  try {
    return await redeem((await call('session/code', {}, token)).code);
  } catch (error) {
    if (error.status !== 403) throw error;
    await call('session', undefined, token); // it may be a browser's already
    return token;
  }
}

async function submit(event) {
  event.preventDefault();
  await signIn(() => trade(event.target.elements.token.value.trim()));
  redraw();
  if (recall('token')) document.querySelector('main').focus({ preventScroll: true });
}

export function signInView() {
  if (redeeming) return h('main.signin', loaded({}));
  return h('main.signin', h('div.card',
    h('img', { src: 'assets/icon.svg', alt: '', width: 36, height: 36 }),
    h('h1', 'Sign in to Gale'),
    notice && h('p.refusal', { role: 'alert' }, notice),
    h('p.muted', 'Run this in a terminal, and open the link that it prints. Each link works once.'),
    code('Command', 'gale ui'),
    h('form', { onsubmit: submit },
      h('label', { for: 'token' }, 'Or paste a token'),
      h('div.tools',
        h('input', { id: 'token', name: 'token', type: 'password', required: true, autocomplete: 'off' }),
        h('button.primary', 'Sign in')))));
}
