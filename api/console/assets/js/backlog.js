// The queues that are furthest behind: the first thing on the first page.

import {move, pauseButton} from './actions.js';
import {get} from './api.js';
import {h} from './dom.js';
import {count, duration, rate} from './format.js';
import {link, queueLink} from './route.js';
import {can} from './session.js';
import {tierAmounts, tierBar} from './tiers.js';
import {badge, banner, behindAfter, button, queueName} from './widgets.js';

const mostShown = 3;

// Dead letters wait by design, so more are fetched than are shown, to find the others among them.
const mostFetched = 100;

export const loadOldest = async () => (await get('overview', {sort: 'oldest', order: 'desc', limit: mostFetched})).queues;

const isBehind = figures => figures.ready > 0 && figures.oldest_ready_seconds >= behindAfter;

export function backlog(oldest) {
  const behind = oldest.filter(queue => isBehind(queue) && !queue.is_dead_letter);
  if (behind.length) return h('section.row', {'data-key': 'backlog', 'aria-label': 'Furthest behind'}, behind.slice(0, mostShown).map(backlogCard));
  const sawAll = oldest.length < mostFetched || !isBehind(oldest.at(-1));
  return oldest.length > 0 && sawAll && banner('good', `No queue is behind: dead letters aside, no ready message has waited ${duration(behindAfter)}.`);
}

function trend({paused, ready, send_rate: sent, ack_rate: acknowledged}) {
  if (paused) return badge('Paused', 'warn');
  if (sent > acknowledged) return badge(`Growing by ${rate(sent - acknowledged)}`, 'bad');
  if (sent < acknowledged) return badge(`Drains in ${duration(Math.ceil(ready / (acknowledged - sent)), 1)}`, 'good');
  return badge(acknowledged ? 'Holding level' : 'Not being consumed', 'warn');
}

// A subscription has no bytes of its own.
const measureOf = queue => queue.subscription ? 'messages' : 'bytes';

const backlogCard = queue => h('article.card.backlog', {'data-key': queue.name},
  h('header', h('h2', queueName(queue.name)), trend(queue)),
  h('dl.headline',
    h('div', h('dt', 'Oldest has waited'), h('dd.late', duration(queue.oldest_ready_seconds))),
    h('div', h('dt', 'Ready'), h('dd', count(queue.ready)))),
  tierBar(queue, measureOf(queue)),
  tierAmounts(queue, measureOf(queue)),
  h('div.actions',
    h('a.button', {href: queueLink(queue.name, {state: 'ready', order: 'oldest'})}, 'See oldest'),
    can('admin') && [pauseButton(queue), !queue.subscription && button('Move', () => move({...queue, kind: 'queue'}))]));

/** otherTenants tells the operator of backlogs outside the tenant in view. */
export function otherTenants(tenants = [], present) {
  const behind = tenants.filter(tenant => tenant.name !== present && isBehind(tenant))
    .sort((a, b) => b.oldest_ready_seconds - a.oldest_ready_seconds);
  const named = behind.slice(0, mostShown).map(({name, oldest_ready_seconds: age}, i) =>
    [i > 0 && ', ', h('a', {href: link('', {tenant: name})}, name), ` (${duration(age)})`]);
  return behind.length > 0 && banner('warn', 'Messages also wait in other tenants: ', named,
    behind.length > mostShown && [' and ', h('a', {href: link('server')}, `${count(behind.length - mostShown)} more`)]);
}
