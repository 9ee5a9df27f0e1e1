// A list of queues, topics or subscriptions. The server searches, sorts and pages it, so its cost here is one page.
// A list is {noun, columns, advice}. It may name an orderParam, on a page whose messages have an order of their own.

import {get} from './api.js';
import {h} from './dom.js';
import {count, sentence} from './format.js';
import {setParams} from './route.js';
import {can} from './session.js';
import {button, card, empty, table} from './widgets.js';

const pageSize = 25;
const typingPause = 200;

const viewOf = ({orderParam = 'order'}, {search, sort = 'ready', [orderParam]: order = 'desc', offset}) =>
  ({search, sort, order, offset: Math.max(0, parseInt(offset, 10) || 0)});

export const loadList = (list, params, query) => get('overview', {...query, ...viewOf(list, params), limit: pageSize});

/** listCard draws a page of rows, out of all that matched. */
export function listCard(list, params, rows, matched) {
  const view = viewOf(list, params);
  const keyOf = row => `${row.name} ${row.subscription?.forwards_to ?? ''}`;
  return card(`${sentence(list.noun)}s`, searchBox(list, view),
    rows.length ? table(list.columns(sorter(list, view)), rows, keyOf) : nothing(list, matched, view),
    (view.offset > 0 || matched > pageSize) && pager(rows, matched, view));
}

const sorter = ({orderParam = 'order'}, view) => (title, sort) => {
  const active = view.sort === sort;
  const ascending = active ? view.order !== 'asc' : sort === 'name';
  return {
    title: button(title, () => setParams({sort, [orderParam]: ascending ? 'asc' : 'desc', offset: ''}), {class: 'sort'}),
    sort: active && (view.order === 'asc' ? 'ascending' : 'descending'),
  };
};

let typing;

function searchBox({noun}, {search}) {
  function oninput({target}) {
    clearTimeout(typing);
    typing = setTimeout(() => target.isConnected && setParams({search: target.value.trim(), offset: ''}), typingPause);
  }
  const label = `Search ${noun}s`;
  return h('input.search', {type: 'search', name: 'search', value: search, placeholder: `${label}  ( / )`, 'aria-label': label, autocomplete: 'off', oninput});
}

function pager(rows, matched, {offset}) {
  const turn = (label, to, possible) => button(label, () => possible && setParams({offset: to}), {'aria-disabled': String(!possible)});
  return h('footer.pager',
    rows.length > 0 && h('small', `${count(offset + 1)}–${count(offset + rows.length)} of ${count(matched)}`),
    turn('Previous', Math.max(0, Math.min(offset, matched) - pageSize), offset > 0),
    turn('Next', offset + pageSize, offset + pageSize < matched));
}

function nothing({noun, advice}, matched, {search}) {
  if (matched) return empty('This page is past the end');
  if (search) return empty(`No ${noun}'s name has "${search}" in it`);
  return empty(`No ${noun}s yet`, can('admin') ? advice() : 'A key with the admin scope can create one.');
}
