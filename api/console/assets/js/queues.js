// The list of queues, and the columns that other tables share with it.

import {h} from './dom.js';
import {bytes, rate} from './format.js';
import {tierBar, total} from './tiers.js';
import {figure, oldestAge, queueBadges, queueName, topicName} from './widgets.js';

/** figureColumns are those of any table of queues or tenants. sortable dresses a column that can order it. */
export const figureColumns = (sortable = title => ({title})) => [
  {...sortable('Ready', 'ready'), class: 'number', cell: row => figure(row.ready)},
  {...sortable('Oldest', 'oldest'), class: 'number', cell: oldestAge},
  {...sortable('In flight', 'in_flight'), class: 'number minor', cell: row => figure(row.in_flight)},
  {...sortable('Delayed', 'delayed'), class: 'number minor', cell: row => figure(row.delayed)},
  {...sortable('Sent', 'send_rate'), class: 'number minor', cell: row => figure(row.send_rate, rate)},
  {title: 'Acked', class: 'number minor', cell: row => figure(row.ack_rate, rate)},
  ...storageColumns(sortable),
];

export const storageColumns = sortable => [
  {title: 'Messages by tier', class: 'picture minor', cell: row => tierBar(row, 'messages')},
  {title: 'Bytes by tier', class: 'picture', cell: row => tierBar(row, 'bytes')},
  {...sortable('Stored', 'bytes'), class: 'number', cell: row => figure(total(row, 'bytes'), bytes)},
];

const source = ({subscription}) => subscription && h('small', ' of ', topicName(subscription.topic));

export const queueList = {
  noun: 'queue',
  columns: sortable => [
    {...sortable('Queue', 'name'), cell: queue => [queueName(queue.name), source(queue), queueBadges(queue)]},
    ...figureColumns(sortable),
  ],
  advice: () => ['Press New queue, or point an SQS client at ', h('code', new URL('..', location).href), '.'],
};
