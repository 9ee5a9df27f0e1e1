// Small pieces that several pages use.

import {h} from './dom.js';
import {count, duration, plural, rate} from './format.js';
import {targetLink} from './route.js';
import {canSee, session} from './session.js';

/** A queue is behind once its oldest ready message has waited this many seconds. */
export const behindAfter = 60;

export const button = (label, onclick, attributes) => h('button', {type: 'button', 'data-key': label, onclick, ...attributes}, label);

export const badge = (text, tone = 'plain') => h(`span.badge.${tone}`, text);

export const banner = (tone, ...content) => h(`p.banner.${tone}`, {role: tone === 'bad' && 'alert'}, content);

export const empty = (title, ...advice) => h('div.empty', h('strong', title), advice.map(part => h('p', part)));

export const targetName = ({kind, name}) => canSee(name) ? h('a.name', {href: targetLink({kind, name}), title: name}, name) : h('span.name', {title: name}, name);
export const queueName = name => targetName({kind: 'queue', name});
export const topicName = name => targetName({kind: 'topic', name});

export const heading = (title, detail, ...actions) =>
  h('div.heading', h('div', h('h1', {tabindex: -1}, title), detail && h('p', detail)), h('div.actions', actions));

export const card = (title, tools, ...content) =>
  h('section.card', {'data-key': title, 'aria-label': title}, h('header', h('h2', title), tools), content);

/** facts lists [term, description] pairs, less any false entry. */
export const facts = entries => h('dl.facts', entries.filter(Boolean).map(([term, value]) => h('div', h('dt', term), h('dd', value))));

export const queueBadges = queue => [
  queue.fifo && badge('FIFO'),
  queue.partitions > 1 && session.identity.cluster && badge(`${queue.partitions} partitions`),
  queue.paused && badge('Paused', 'warn'),
  queue.paused_groups && badge(`${plural(queue.paused_groups.length, 'group')} paused`, 'warn'),
  queue.stale && badge('Figures incomplete', 'warn'),
  queue.dead_letter_missing && badge('Dead-letter queue missing', 'bad'),
  queue.is_dead_letter && badge('Dead letters', 'bad'),
  queue.subscription?.forgotten && badge('Forgotten', 'bad'),
];

/** table draws rows by columns of {title, cell, class, sort}, where sort is a value of aria-sort. */
export function table(columns, rows, keyOf) {
  const shown = columns.filter(Boolean);
  return h('div.scroll', h('table',
    h('thead', h('tr', shown.map(column => h('th', {scope: 'col', class: column.class, 'aria-sort': column.sort}, column.title)))),
    h('tbody', rows.map(row => h('tr', {'data-key': keyOf(row)}, shown.map(column => h('td', {class: column.class}, column.cell(row))))))));
}

/** figure is a count that fades when it is zero. */
export const figure = (n, format = count) => h('span', {class: !n && 'faint'}, format(n));

/** oldestAge marks a long wait, unless it is a dead letter's. */
export function oldestAge({ready, oldest_ready_seconds: age, is_dead_letter: dead}) {
  if (!ready) return h('span.faint', '–');
  return h('span', {class: age >= behindAfter && !dead && 'late'}, duration(Math.floor(age)));
}

/** tileRow shows headline figures, given by their labels. */
export const tileRow = values => h('dl.tiles', Object.entries(values).map(([label, value]) => h('div', {'data-key': label}, h('dt', label), h('dd', value))));

/** tiles shows the headline figures of a queue, a tenant or the server. */
export const tiles = figures => tileRow({
  Ready: count(figures.ready),
  'Oldest ready': oldestAge(figures),
  'In flight': count(figures.in_flight),
  Delayed: count(figures.delayed),
  'In history': count(figures.history),
  Sent: rate(figures.send_rate),
  Acknowledged: rate(figures.ack_rate),
});

export const damageBanner = ({damaged}) => damaged > 0 &&
  banner('bad', `Damaged messages, which cannot be read back: ${count(damaged)}. `, h('code', 'tierq check'), ' names the files.');
