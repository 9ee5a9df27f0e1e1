// The cold tier by the day that its messages were sent.

import {getRecent, orIfUnavailable} from './api.js';
import {byteUnits, ceiling, frame} from './chart.js';
import {h, svg} from './dom.js';
import {bytes, count, plural} from './format.js';
import {targetLink} from './route.js';
import {texture} from './tiers.js';
import {card, empty, table} from './widgets.js';

const day = 86_400_000;
const fewestDays = 14;

/** loadDays takes the figures of the same queues, and asks again as soon as their cold tier has changed size. */
export const loadDays = async (params, {tiers}) =>
  (await getRecent(30, 'archive', params, tiers.cold.bytes).catch(orIfUnavailable({days: null}))).days;

/** archiveCard links each day to its messages, if the days are those of one target. */
export function archiveCard(days, {tiers, history}, target) {
  const title = 'Archive by date';
  if (!days) return card(title, null, empty('Not available now', 'A shard that holds part of it is not being served.'));
  if (!days.length) return card(title, null, empty('Nothing is archived', 'Messages turn cold on the archive schedule, once they reach the warm age.'));
  const newestFirst = days.toSorted((a, b) => b.date.localeCompare(a.date));
  const sum = name => days.reduce((total, one) => total + one[name], 0);
  const gone = sum('messages') - tiers.cold.messages - history;
  const dayLink = ({date}) => targetLink(target, {from: new Date(date).toJSON(), to: new Date(Date.parse(date) + day).toJSON(), order: 'oldest'});
  return card(title, h('small', `${plural(sum('messages'), 'message')} in files, ${bytes(sum('bytes'))}`),
    gone > 0 && h('small', `${history ? 'At least ' : ''}${count(gone)} of them can no longer be received or read. Their space is yet to be reclaimed.`),
    columns(newestFirst),
    h('details', h('summary', `List ${plural(days.length, 'day')}`), table([
      {title: 'Date (UTC)', cell: one => target ? h('a', {href: dayLink(one)}, one.date) : one.date},
      {title: 'Files', class: 'number', cell: one => count(one.segments)},
      {title: 'Messages', class: 'number', cell: one => count(one.messages)},
      {title: 'Bytes', class: 'number', cell: one => bytes(one.bytes)},
    ], newestFirst, one => one.date)));
}

function columns(newestFirst) {
  const last = Date.parse(newestFirst[0].date);
  const first = Math.min(Date.parse(newestFirst.at(-1).date), last - (fewestDays - 1) * day);
  const slot = 100 / ((last - first) / day + 1);
  const top = ceiling(Math.max(...newestFirst.map(one => one.bytes)), byteUnits);
  const labels = [first, last].map(at => new Date(at).toJSON().slice(0, 10));
  return frame({top, tick: bytes, labels, attributes: {role: 'img', 'aria-label': 'Archived bytes of each day'}}, newestFirst.map(one => {
    const height = Math.max(1.5, 100 * one.bytes / top);
    const x = ((Date.parse(one.date) - first) / day + 0.12) * slot;
    return svg('rect', {x: `${x}%`, y: `${100 - height}%`, width: `${0.76 * slot}%`, height: `${height}%`, rx: 2, fill: texture('cold')},
      svg('title', `${one.date}: ${plural(one.messages, 'message')}, ${bytes(one.bytes)}`));
  }));
}
