// The server's account of its health. It is fetched apart from the pages, whose calls may hang on the very problem that it names.

import {h, update} from './dom.js';
import {instant, sentence} from './format.js';
import {session} from './session.js';

const interval = 3000;
const timeout = 5000;

const states = {
  unknown: {label: 'Checking', tone: 'plain'},
  ok: {label: 'Healthy', tone: 'good'},
  degraded: {label: 'Degraded', tone: 'warn'},
  down: {label: 'Down', tone: 'bad'},
};

const unknown = {status: 'unknown', problems: []};

let latest = null; // {token, account}, since what one key may know is not for the next
let pending = false;

const account = () => session.identity && latest?.token === session.token ? latest.account : unknown;

const toneOf = problem => problem.severity === 'critical' ? 'bad' : 'warn';

/** healthLight is green only while the server itself says that all is well. */
export function healthLight() {
  const {status, problems} = account();
  const {label, tone} = states[status] ?? states.degraded;
  return h(`small.health.${problems.length ? toneOf(problems[0]) : tone}`, {role: 'status'}, label);
}

/** healthProblems lists each problem with its cause and what to do. */
export const healthProblems = () => h('div.problems', account().problems.map(problem =>
  h(`div.banner.${toneOf(problem)}`, {'data-key': problem.code, role: problem.severity === 'critical' && 'alert'},
    h('p', h('b', sentence(problem.code)), ' ', problem.cause),
    h('p.advice', problem.action, problem.since && h('time', {datetime: problem.since}, `Since ${instant(problem.since)} UTC`)))));

const unanswered = cause => ({
  status: 'down',
  problems: [{code: 'no_answer', severity: 'critical', cause, action: 'Check that the server runs, and that nothing blocks the way to it. The console keeps trying.'}],
});

async function fetchAccount(token) {
  let response;
  try {
    response = await fetch('../v1/health', {headers: token ? {Authorization: `Bearer ${token}`} : {}, cache: 'no-store', signal: AbortSignal.timeout(timeout)});
    if (response.ok) return await response.json();
  } catch (error) {
    return unanswered(error.name === 'TimeoutError' ? `The server has not answered for ${timeout / 1000} seconds.` : 'The server cannot be reached.');
  }
  if (response.status < 500) return unknown; // the page deals with a token that is refused
  const refusal = await response.json().catch(() => ({}));
  return unanswered(refusal.detail ? `The server says: ${refusal.detail}.` : `The server, or a proxy before it, answered ${response.status}.`);
}

function show() {
  for (const fresh of [healthLight(), healthProblems()]) {
    const shown = document.querySelector(`${fresh.localName}.${fresh.classList[0]}`);
    if (shown) update(shown, fresh);
  }
}

async function check() {
  if (pending || document.hidden || !session.identity) return;
  const {token} = session;
  pending = true;
  latest = {token, account: await fetchAccount(token)};
  pending = false;
  show();
}

/** checkIfUnknown spares a new session the wait for the next regular check. */
export const checkIfUnknown = () => latest?.token === session.token || check();

setInterval(check, interval);

// What was known before the tab was hidden may be hours old.
document.addEventListener('visibilitychange', () => {
  latest = null;
  show();
  check();
});
