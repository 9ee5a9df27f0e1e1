// How many of a queue's live messages have each priority.

import {h} from './dom.js';
import {count} from './format.js';
import {card, table} from './widgets.js';

/** priorityCard is left out for a queue whose messages all have the default priority. */
export function priorityCard({by_priority: depths = {}}) {
  const levels = Object.entries(depths).reverse();
  const deepest = Math.max(...Object.values(depths));
  return levels.length > 0 && card('By priority', h('small', 'Delivered from the top'), table([
    {title: 'Priority', cell: ([priority]) => priority},
    {title: h('span.unseen', 'Share'), class: 'gauge', cell: ([, depth]) => h('progress', {value: depth, max: deepest, 'aria-hidden': 'true'})},
    {title: 'Messages', class: 'number', cell: ([, depth]) => count(depth)},
  ], levels, ([priority]) => priority));
}
