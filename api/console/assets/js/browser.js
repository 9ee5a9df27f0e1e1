// The message browser. It reads without leasing, and its rows hold still until asked to reload.

import {forget, getRecent, path} from './api.js';
import {toast} from './dialog.js';
import {h} from './dom.js';
import {filterFields, filterOf} from './filter.js';
import {field, readFields, submitted} from './form.js';
import {instant} from './format.js';
import {lastError, lookUp, showMessage, stateBadge} from './message.js';
import {setParams} from './route.js';
import {tierLabel, total} from './tiers.js';
import {banner, button, card, empty, figure, queueName, table} from './widgets.js';

const pageSize = 20;
const previewLength = 200;

/**
 * loadMessages returns a page, or {problem}: a bad filter must not hide the rest of the target.
 * The page holds still, unless one of the jobs has ended or the target has filled or emptied.
 */
export function loadMessages({kind, name, stats}, params, jobs) {
  const version = [...jobs.map(job => job.state), total(stats, 'messages') > 0].join();
  const query = {...filterOf(params), order: params.order, cursor: params.cursor, limit: pageSize};
  return getRecent(Infinity, path`${kind}s/${name}/messages`, query, version).catch(problem => ({problem}));
}

export function browserCard(target, params, page) {
  return card(target.is_dead_letter ? 'Dead letters' : 'Messages', lookUpForm(target),
    filterForm(params),
    page.problem ? banner('bad', page.problem.message) : rows(target, params, page),
    (params.cursor || page.cursor) && h('footer.pager',
      button('First page', () => setParams({cursor: ''}), {'aria-disabled': String(!params.cursor)}),
      button('Next page', () => page.cursor && setParams({cursor: page.cursor}), {'aria-disabled': String(!page.cursor)})));
}

function lookUpForm(target) {
  const find = form => lookUp(target, form.elements.message.value.trim()).catch(problem => toast(problem.message, 'bad'));
  return h('form.inline', {onsubmit: submitted(find)},
    h('input.search', {name: 'message', type: 'search', required: true, placeholder: 'Message id', 'aria-label': 'Message id', autocomplete: 'off'}),
    h('button', 'Look up'));
}

function filterForm(params) {
  const fields = [
    ...filterFields(params),
    {name: 'order', label: 'Order', value: params.order, options: [['', 'Newest first'], ['oldest', 'Oldest first']]},
  ];
  function apply(form) {
    forget();
    try {
      setParams({...readFields(form, fields), cursor: ''});
    } catch (error) {
      toast(error.message, 'bad');
    }
  }
  return h('form.filters', {onsubmit: submitted(apply)}, fields.map(field), h('button', 'Show'));
}

function rows(target, params, {messages, cursor}) {
  if (!messages.length) return nothing(target, params, cursor);
  const some = has => messages.some(has);
  const open = message => button(instant(message.sent_at), () => showMessage(target, message), {class: 'link', title: message.id});
  return table([
    {title: 'Sent (UTC)', cell: open},
    {title: 'State', cell: message => stateBadge(message.state)},
    {title: 'Tier', cell: message => message.tier && tierLabel(message.tier)},
    some(message => message.group) && {title: 'Group', cell: message => h('span.group', message.group)},
    some(message => message.origin) && {title: 'From', cell: ({origin}) => origin && queueName(origin.queue)},
    target.kind === 'queue' && {title: 'Receives', class: 'number', cell: message => figure(message.origin?.receive_count ?? message.receive_count)},
    some(lastError) && {title: 'Last error', class: 'clip bad', cell: lastError},
    {title: 'Body', class: 'clip', cell: preview},
  ], messages, message => message.id);
}

const preview = ({body, state}) => body === undefined ? h('span.faint', state === 'damaged' ? 'Unreadable' : 'Not text') : h('code', body.slice(0, previewLength));

function nothing(target, params, cursor) {
  if (cursor) return empty('No match so far', 'The next page looks further.');
  if (params.cursor || Object.values(filterOf(params)).some(Boolean)) return empty('No message matches', 'Widen the times, or clear the group and the state.');
  return empty('No messages', target.history_seconds
    ? 'Those that are sent appear here, and stay as history once they are acknowledged.'
    : `This ${target.kind} keeps no history, so a message is gone once it is acknowledged.`);
}
