// The bar at the top of every page, and the server's problems below it.

import {h} from './dom.js';
import {clock} from './format.js';
import {checkIfUnknown, healthLight, healthProblems} from './health.js';
import {go, link, route} from './route.js';
import {can, canManageKeys, session} from './session.js';
import {button} from './widgets.js';

const themeItem = 'tierq.theme';

/** applyTheme follows the system until a theme is chosen. */
export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(themeItem) ?? '';
}

function switchTheme() {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  if (localStorage.getItem(themeItem)) localStorage.removeItem(themeItem);
  else localStorage.setItem(themeItem, system === 'dark' ? 'light' : 'dark');
  applyTheme();
}

/** topBar takes the names of the tenants to choose from, and the time of the figures if they are up to date. */
export function topBar({tenants, loadedAt, signOut}) {
  const {identity} = session;
  checkIfUnknown();
  const bar = h('header.top',
    h('a.brand', {href: link('')}, h('img', {src: 'icon.svg', alt: '', width: 22, height: 22}), 'tierq'),
    identity && can('metrics') && navigation(identity),
    h('div.status',
      identity && healthLight(),
      loadedAt && h('small.live', `${clock(loadedAt)} UTC`),
      identity && (tenants.length > 1 ? tenantChoice(tenants, identity) : owner(identity)),
      button('Theme', switchTheme, {class: 'quiet', title: 'Switch between light and dark'}),
      identity && session.token && button('Sign out', signOut, {class: 'quiet'})));
  return [bar, healthProblems()];
}

function navigation({operator, cluster}) {
  const [present = ''] = route().segments;
  const item = (path, label) => h('a', {href: link(path), 'aria-current': path === present && 'page'}, label);
  return h('nav', item('', 'Overview'), item('topics', 'Topics'), can('read') && item('jobs', 'Jobs'), canManageKeys() && item('keys', 'Keys'),
    operator && item('server', 'Server'), operator && cluster && item('cluster', 'Cluster'));
}

function tenantChoice(tenants, identity) {
  const present = route().params.tenant ?? identity.tenant;
  return h('select', {name: 'tenant', 'data-key': present, 'aria-label': 'Tenant', onchange: ({target}) => go(link('', {tenant: target.value}))},
    tenants.map(name => h('option', {value: name, selected: name === present}, name)));
}

const owner = ({tenant, key, scopes, prefix}) =>
  h('small.owner', {title: `Key ${key}: ${scopes.join(', ')}`}, tenant, prefix && ` / ${prefix}*`);
