// Loads the page that the address names, and again every few seconds while the tab can be seen.
// A page is an async function from the address to elements.

import {forget, getRecent, Problem, whoami} from './api.js';
import {now} from './clock.js';
import {closeDialogs} from './dialog.js';
import {h, update} from './dom.js';
import {clock, duration} from './format.js';
import {isThrottled} from './pacing.js';
import {clusterPage} from './pages/cluster.js';
import {problemPage, signInPage, unreadablePage} from './pages/entry.js';
import {jobsPage} from './pages/jobs.js';
import {keysPage} from './pages/keys.js';
import {overviewPage} from './pages/overview.js';
import {queuePage} from './pages/queue.js';
import {serverPage} from './pages/server.js';
import {topicPage} from './pages/topic.js';
import {topicsPage} from './pages/topics.js';
import {refuseTenant, route} from './route.js';
import {can, canManageKeys, session} from './session.js';
import {applyTheme, topBar} from './shell.js';
import {banner} from './widgets.js';

const interval = 3000;
const throttledInterval = 30_000;
const app = document.getElementById('app');

let timer;
let latestLoad = 0; // only the latest may draw
let visit = 0; // counts navigations: a new one starts with fresh fields
let loadedAt = null; // of the figures that this visit shows
let tenants = [];

function page() {
  const {segments: [section, name], params} = route();
  const {operator, tenant} = session.identity;
  if (!operator && (params.tenant || tenant) !== tenant) {
    throw new Problem(403, 'tenant_not_found', `This address is in the tenant ${params.tenant}, and your key is for ${tenant}.`);
  }
  if (!can('metrics')) return unreadablePage();
  if (!section) return overviewPage(params);
  if (section === 'queues' && name) return queuePage(params, name);
  if (section === 'topics') return name ? topicPage(params, name) : topicsPage(params);
  if (section === 'jobs' && can('read')) return jobsPage();
  if (section === 'keys' && canManageKeys()) return keysPage(params);
  if (section === 'server' && operator) return serverPage();
  if (section === 'cluster' && operator) return clusterPage();
  throw new Problem(404, 'not_found', 'The console has no such page for this key.');
}

async function load() {
  clearTimeout(timer);
  const thisLoad = ++latestLoad;
  try {
    // A key that sees no figures makes no other call that would notice its revocation.
    if (!session.identity || !can('metrics')) session.identity = await whoami(session.token);
    refuseTenant(false);
    const [content, list] = await Promise.all([page(), session.identity.operator && getRecent(30, 'tenants')]);
    if (thisLoad !== latestLoad) return;
    tenants = [...new Set([session.identity.tenant, ...(list.tenants ?? []).map(({name}) => name)])];
    loadedAt = now();
    draw([throttledBanner(), content]);
  } catch (problem) {
    if (thisLoad !== latestLoad) return;
    if (problem.status === 401) return askForToken(session.token && whyRefused(problem));
    if (!(problem instanceof Problem)) reportError(problem);
    refuseTenant(problem.code === 'tenant_not_found');
    showProblem(problem);
  }
  if (!document.hidden) timer = setTimeout(load, isThrottled() ? throttledInterval : interval);
}

const whyRefused = ({code}) => code === 'expired_key' ? 'The key has expired. Sign in with another.' : 'The token is no longer accepted.';

const throttledBanner = () => isThrottled() && banner('warn',
  `The tenant has reached its quota of requests a second. To leave room for its clients, this page refreshes every ${duration(throttledInterval / 1000)}.`);

function draw(content) {
  const before = app.querySelector('main');
  const main = h('main', {'data-key': visit}, content);
  update(app, h('div', {id: 'app'}, topBar({tenants, loadedAt, signOut}), main));
  const title = app.querySelector('h1');
  document.title = title ? `${title.firstChild.textContent} · tierq` : 'tierq';
  if (!main.isConnected) return; // the same visit, patched in place
  if (before) scrollTo(0, 0);
  (main.querySelector('[autofocus]') ?? (before && title))?.focus({preventScroll: true});
}

// Through an outage the last figures stay, marked as old: they may be the best clue to its cause.
function showProblem(problem) {
  const passing = problem.status === 0 || problem.status >= 429;
  if (!passing || !loadedAt) {
    loadedAt = null;
    draw(problemPage(problem));
    return;
  }
  const notice = h('div.stale', banner('bad', `These figures are from ${clock(loadedAt)} UTC. The console keeps trying. ${problem.message}`));
  const shown = app.querySelector('.stale');
  if (shown) update(shown, notice);
  else app.querySelector('main').before(notice);
  app.querySelector('.live')?.remove();
}

function signOut() {
  history.replaceState(null, '', '#/');
  askForToken();
}

function askForToken(reason) {
  clearTimeout(timer);
  latestLoad++;
  session.end();
  tenants = [];
  startVisit();
  draw(signInPage(reason));
  visit++;
}

function startVisit() {
  visit++;
  loadedAt = null;
  forget();
  closeDialogs(); // they would act on what is no longer in view
}

addEventListener('refresh', load);

addEventListener('hashchange', () => {
  startVisit();
  app.querySelector('main')?.setAttribute('inert', ''); // its buttons belong to the former address
  load();
});

document.addEventListener('visibilitychange', () => {
  if (document.hidden) clearTimeout(timer);
  else if (!app.querySelector('.sign-in')) load();
});

addEventListener('keydown', event => {
  const search = app.querySelector('input.search');
  if (event.key !== '/' || event.ctrlKey || event.metaKey || !search || event.target.closest('input, textarea, select, dialog')) return;
  event.preventDefault();
  search.focus();
});

// A second press would land on whatever the first has put in its place: Resume after Pause, or the answer to a question.
function dropRepeat(event) {
  const repeated = event.detail > 1 || (event.repeat && event.key === 'Enter');
  if (!repeated || !event.target.closest('button, a, dialog input:not([type=checkbox])') || event.target.closest('.pager')) return;
  event.preventDefault();
  event.stopPropagation();
}

for (const kind of ['click', 'keydown']) addEventListener(kind, dropRepeat, {capture: true});

applyTheme();
load();
