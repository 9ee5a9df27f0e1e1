// What only the operator sees: the mover, the disk and the server's upkeep.

import {h} from './dom.js';
import {bytes, count, duration, instant, percent, plural, relative, sentence} from './format.js';
import {badge, card, empty, facts, table} from './widgets.js';

const movesShown = 12;

const when = (at, otherwise) => at ? h('time', {datetime: at, title: `${instant(at)} UTC`}, relative(at)) : otherwise;

const gauge = (label, used, capacity, detail) => h('div.measure',
  h('p', label, h('b', detail)),
  h('progress', {value: used, max: capacity || 1, 'aria-label': label, title: `${percent(used, capacity)} used`}));

export function roomCard({disk, node, totals, hot_used_bytes: own, hot_budget_bytes: budget}) {
  const hot = node ? own : totals.tiers.hot.bytes;
  return card('Room', null,
    gauge('Disk', disk.total_bytes - disk.free_bytes, disk.total_bytes, `${bytes(disk.free_bytes)} free of ${bytes(disk.total_bytes)}`),
    facts([['Disk reserve', h('span', {title: 'Sends are refused while less than this is free'}, bytes(disk.reserve_bytes))]]),
    budget > 0 && gauge('Hot budget', hot, budget, `${bytes(hot)} used of ${bytes(budget)}`));
}

function archiveRun(run) {
  if (!run) return 'None yet';
  const archived = `${plural(run.messages, 'message')}, ${bytes(run.bytes)}`;
  if (!run.error) return [when(run.at), `\nArchived ${archived}`];
  return [when(run.at), '\n', h('span.late', run.messages ? `Failed after ${archived}` : 'Failed'), `\n${run.error}`];
}

export const moverCard = ({mover}) => card('Mover', null, facts([
  ['Doing', mover.busy.length ? mover.busy.join('\n') : 'Nothing'],
  ['Lag', mover.lag_seconds ? duration(mover.lag_seconds) : 'None'],
  ['Last archive run', archiveRun(mover.last_archive)],
  ['Next archive run', when(mover.next_archive_at, 'None is due')],
]));

function scrubState(scrub) {
  if (scrub.damaged_ranges) return h('span.late', `Found ${plural(scrub.damaged_ranges, 'damaged range')}`);
  if (scrub.running) return `Running: ${percent(scrub.bytes, scrub.total_bytes)} read`;
  if (scrub.finished_at) return ['Found no damage ', when(scrub.finished_at)];
  return scrub.enabled ? ['Due ', when(scrub.due_at, 'soon')] : 'Off';
}

export const upkeepCard = server => card('Upkeep', null, facts([
  server.node && ['Node', server.node],
  ['Last backup', when(server.last_backup_at, h('span.late', 'Never'))],
  ['Scrub', scrubState(server.scrub)],
  ['Started', when(server.started_at)],
  server.version && ['Version', server.version],
]));

const moved = ({tenant, queue, topic}) =>
  tenant ? [h('span.faint', `${tenant} / `), queue ?? [topic, badge('Topic')]] : h('span.faint', 'Several');

export function movesCard({mover}) {
  const moves = mover.recent.slice(0, movesShown);
  return card('Latest moves', null, moves.length ? table([
    {title: 'At (UTC)', cell: move => instant(move.at)},
    {title: 'Move', cell: move => sentence(move.kind)},
    {title: 'Queue', cell: moved},
    {title: 'Messages', class: 'number', cell: move => count(move.messages)},
    {title: 'Bytes', class: 'number', cell: move => bytes(move.bytes)},
    {title: 'Took', class: 'number', cell: move => duration(move.seconds)},
    moves.some(move => move.error) && {title: 'Error', class: 'outcome-cell', cell: move => move.error},
  ], moves, move => move.at) : empty('Nothing has moved since the server started', 'A queue whose consumers keep up never leaves Redis.'));
}
