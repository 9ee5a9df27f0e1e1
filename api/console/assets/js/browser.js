// The message browser. It reads without leasing, and its rows hold still until asked to reload.

import {forget, path} from './api.js';
import {bodyPreview, bodySize, hasBody} from './body.js';
import {toast} from './dialog.js';
import {h, update} from './dom.js';
import {filterFields, filterOf, isNarrowed} from './filter.js';
import {field, readFields, submitted} from './form.js';
import {count, exactInstant, plural} from './format.js';
import {lookUp, openListed, stateBadge} from './message.js';
import {setParams} from './route.js';
import {search} from './search.js';
import {selectionButtons} from './selection.js';
import {tierLabel, total} from './tiers.js';
import {banner, button, card, empty, figure, queueName, table} from './widgets.js';

/**
 * loadMessages returns a Search, which carries any problem: a bad filter must not hide the rest of the target.
 * Its page holds still, unless one of the jobs has ended or the target has filled or emptied.
 */
export function loadMessages({kind, name, stats}, params, jobs) {
  const version = [...jobs.map(job => job.state), total(stats, 'messages') > 0].join();
  return search(path`${kind}s/${name}/messages`, {...filterOf(params), order: params.order, cursor: params.cursor}, version);
}

export function browserCard(target, params, page) {
  // A tick or a step of the search redraws only this card, which needs no call to the server.
  page.onchange = () => {
    const live = document.querySelector(`.results[data-search="${page.id}"]`);
    if (live) update(live, results(target, params, page));
  };
  return card(target.is_dead_letter ? 'Dead letters' : 'Messages', lookUpForm(target), filterForm(params), results(target, params, page));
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

const results = (target, params, page) => h('div.results', {'data-search': page.id},
  page.problem && banner('bad', page.problem.message),
  page.unfinished && searchStatus(page),
  page.messages.length > 0 ? rows(target, params, page) : !page.problem && !page.unfinished && nothing(target, params),
  h('footer.pager', page.messages.length > 0 && actions(target, params, page), pager(params, page)));

function searchStatus(page) {
  const {running, messages, progress: {scanned, total: all} = {}} = page;
  return h('div.searching',
    all > 0 && h('progress', {value: scanned, max: all, 'aria-label': 'Progress of the search'}),
    h('span', running ? 'Searching' : 'Stopped', all > 0 && ` at ${count(scanned)} of ${plural(all, 'message')}`, `: ${count(messages.length)} found so far.`),
    button(running ? 'Stop' : 'Continue', () => running ? page.stop() : page.run(), {'data-key': 'stop'}));
}

const lastError = message => message.last_error || message.origin?.error;

function rows(target, params, page) {
  const {messages} = page;
  const some = has => messages.some(has);
  const open = message => button(exactInstant(message.sent_at), () => openListed(target, message), {class: 'link', title: message.id});
  return table([
    {title: tickBox(page, messages, 'Tick all on this page'), class: 'tick', cell: message => tickBox(page, [message], `Tick ${message.id}`)},
    {title: 'Sent (UTC)', cell: open},
    {title: 'State', cell: message => [stateBadge(message.state), message.due_at && h('small.aside', `until ${exactInstant(message.due_at)}`)]},
    some(message => message.priority) && {title: 'Priority', class: 'number', cell: message => figure(message.priority ?? 0)},
    {title: 'Tier', cell: message => message.tier && tierLabel(message.tier)},
    some(message => message.group) && {title: 'Group', cell: message => h('span.group', message.group)},
    some(message => message.origin) && {title: 'From', cell: ({origin}) => origin && queueName(origin.queue)},
    target.kind === 'queue' && {title: 'Receives', class: 'number', cell: message => figure(message.origin?.receive_count ?? message.receive_count)},
    {title: 'Bytes', class: 'number', cell: message => hasBody(message) && figure(bodySize(message))},
    some(lastError) && {title: 'Last error', class: 'clip bad', cell: lastError},
    {title: 'Body', class: 'clip', cell: message => bodyPreview(message, params.contains)},
  ], messages, message => message.id);
}

function tickBox(page, messages, label) {
  function onchange({target: {checked}}) {
    for (const {id} of messages) page.ticked[checked ? 'add' : 'delete'](id);
    page.onchange();
  }
  return h('input', {type: 'checkbox', 'aria-label': label, checked: messages.every(({id}) => page.ticked.has(id)), onchange});
}

const actions = (target, params, {ticked}) => h('div.selection', ticked.size > 0
  ? [h('b', `${count(ticked.size)} ticked`), selectionButtons(target, {ids: [...ticked]}, 'ticked')]
  : [h('span', 'All that match, on every page'), selectionButtons(target, filterOf(params), 'all')]);

// A cursor leads only forwards, so this remembers the cursor of the page that gave each one.
const cursorBefore = new Map();

function pager({cursor = ''}, page) {
  const turn = (label, to) => button(label, () => to !== undefined && setParams({cursor: to}), {'aria-disabled': String(to === undefined)});
  const next = page.unfinished ? undefined : page.cursor;
  if (!cursor && !next) return null;
  if (next) cursorBefore.set(next, cursor);
  return [turn('First page', cursor ? '' : undefined), turn('Previous page', cursorBefore.get(cursor)), turn('Next page', next)];
}

function nothing(target, params) {
  if (params.cursor) return empty('No more messages');
  if (isNarrowed(params)) return empty('No message matches', 'Every tier was searched. Widen the times, or clear the other fields.');
  return empty('No messages', target.history_seconds
    ? 'Those that are sent appear here, and stay as history once they are acknowledged.'
    : `This ${target.kind} keeps no history, so a message is gone once it is acknowledged.`);
}
