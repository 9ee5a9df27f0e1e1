// A topic's subscriptions: their list, and which of them hold its storage. The server decides that.

import {h} from './dom.js';
import {bytes, count, duration, instant, plural, rate} from './format.js';
import {badge, banner, card, facts, figure, oldestAge, queueBadges, queueName, topicName} from './widgets.js';

/** subscriptionName names an SNS subscription by its queue, since it has no page of its own. */
export const subscriptionName = ({name, subscription: {forwards_to: queue}}) =>
  queue ? h('span', {title: name}, 'SNS to ', queueName(queue)) : queueName(name);

const failures = ({subscription: {undelivered}}) => undelivered > 0 && badge(`${count(undelivered)} undelivered`, 'bad');

const filterCell = ({subscription: {filter}}) => filter ? h('code', {title: filter}, filter) : h('span.faint', 'Every message');

export const subscriptionList = {
  noun: 'subscription',
  orderParam: 'direction',
  columns: sortable => [
    {...sortable('Subscription', 'name'), cell: row => [subscriptionName(row), queueBadges(row), failures(row)]},
    {...sortable('Lag', 'ready'), class: 'number', cell: row => figure(row.subscription.lag)},
    {...sortable('Oldest', 'oldest'), class: 'number', cell: oldestAge},
    {title: 'Holds about', class: 'number', cell: row => figure(row.subscription.held_bytes, bytes)},
    {...sortable('In flight', 'in_flight'), class: 'number minor', cell: row => figure(row.in_flight)},
    {title: 'Acked', class: 'number minor', cell: row => figure(row.ack_rate, rate)},
    {title: 'Filter', class: 'clip', cell: filterCell},
  ],
  advice: () => 'Press Subscribe. Until then, a publish is dropped unless the topic keeps a history.',
};

const holding = ({subscription}) => `holds about ${bytes(subscription.held_bytes)} (${plural(subscription.lag, 'message')})`;

export const forgottenBanner = row => banner('warn',
  'The subscription ', subscriptionName(row), ` looks forgotten. It ${holding(row)} of the topic `, topicName(row.subscription.topic),
  `, and the oldest has waited ${duration(row.oldest_ready_seconds)}. Consume, purge or delete it.`);

export const holderBanner = row => row.subscription.forgotten
  ? forgottenBanner(row)
  : banner('plain', subscriptionName(row), ` is furthest behind, and ${holding(row)} of this topic.`);

const starts = {now: 'When it was made', oldest: 'The oldest message that was kept'};

/** subscriptionCard takes a queue that is a subscription. */
export const subscriptionCard = ({topic, start, stats, subscription}) => card('Subscription', null, facts([
  ['Topic', topicName(topic)],
  ['Start', starts[start] ?? `${instant(start)} UTC`],
  subscription && ['Lag', plural(subscription.lag, 'message')],
  subscription && ['Holds of the topic', `About ${bytes(subscription.held_bytes)}`],
  stats.unfiltered > 0 && ['Yet to be filtered', plural(stats.unfiltered, 'older message')],
]));
