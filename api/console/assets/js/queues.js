// The list of queues. The server searches, sorts and pages it, so its cost here is one page.

import {get} from './api.js';
import {h} from './dom.js';
import {bytes, count, rate} from './format.js';
import {setParams} from './route.js';
import {can} from './session.js';
import {tierBar, total} from './tiers.js';
import {button, card, empty, figure, oldestAge, queueBadges, queueName, table} from './widgets.js';

const pageSize = 25;
const typingPause = 200;

const viewOf = ({search, sort = 'ready', order = 'desc', offset}) => ({search, sort, order, offset: Math.max(0, parseInt(offset, 10) || 0)});

export const loadQueues = params => get('overview', {...viewOf(params), limit: pageSize});

/** figureColumns are those of any table of queues or tenants. sortable dresses a column that can order it. */
export const figureColumns = (sortable = title => ({title})) => [
  {...sortable('Ready', 'ready'), class: 'number', cell: row => figure(row.ready)},
  {...sortable('Oldest', 'oldest'), class: 'number', cell: oldestAge},
  {...sortable('In flight', 'in_flight'), class: 'number minor', cell: row => figure(row.in_flight)},
  {...sortable('Delayed', 'delayed'), class: 'number minor', cell: row => figure(row.delayed)},
  {...sortable('Sent', 'send_rate'), class: 'number minor', cell: row => figure(row.send_rate, rate)},
  {title: 'Acked', class: 'number minor', cell: row => figure(row.ack_rate, rate)},
  {title: 'Messages by tier', class: 'picture minor', cell: row => tierBar(row, 'messages')},
  {title: 'Bytes by tier', class: 'picture', cell: row => tierBar(row, 'bytes')},
  {...sortable('Stored', 'bytes'), class: 'number', cell: row => figure(total(row, 'bytes'), bytes)},
];

export function queuesCard(overview, params) {
  const view = viewOf(params);
  const sortable = sorter(view);
  const name = {...sortable('Queue', 'name'), cell: queue => [queueName(queue.name), queueBadges(queue)]};
  return card('Queues', searchBox(view),
    overview.queues.length ? table([name, ...figureColumns(sortable)], overview.queues, queue => queue.name) : nothing(overview, view),
    (view.offset > 0 || overview.matched > pageSize) && pager(overview, view));
}

const sorter = view => (title, sort) => {
  const active = view.sort === sort;
  const ascending = active ? view.order !== 'asc' : sort === 'name';
  return {
    title: button(title, () => setParams({sort, order: ascending ? 'asc' : 'desc', offset: ''}), {class: 'sort'}),
    sort: active && (view.order === 'asc' ? 'ascending' : 'descending'),
  };
};

let typing;

function searchBox({search}) {
  function oninput({target}) {
    clearTimeout(typing);
    typing = setTimeout(() => target.isConnected && setParams({search: target.value.trim(), offset: ''}), typingPause);
  }
  return h('input.search', {type: 'search', name: 'search', value: search, placeholder: 'Search queues  ( / )', 'aria-label': 'Search queues', autocomplete: 'off', oninput});
}

function pager({matched, queues}, {offset}) {
  const turn = (label, to, possible) => button(label, () => possible && setParams({offset: to}), {'aria-disabled': String(!possible)});
  return h('footer.pager',
    queues.length > 0 && h('small', `${count(offset + 1)}–${count(offset + queues.length)} of ${count(matched)}`),
    turn('Previous', Math.max(0, Math.min(offset, matched) - pageSize), offset > 0),
    turn('Next', offset + pageSize, offset + pageSize < matched));
}

function nothing({matched}, {search}) {
  if (matched) return empty('This page is past the end');
  if (search) return empty(`No queue's name has "${search}" in it`);
  return empty('No queues yet', can('admin')
    ? ['Press New queue, or point an SQS client at ', h('code', new URL('..', location).href), '.']
    : 'A key with the admin scope can create one.');
}
