// A cluster's nodes, Redis groups, shards and pins, for the operator.

import {change, get, path} from '../api.js';
import {ask, attempt} from '../dialog.js';
import {h} from '../dom.js';
import {count, plural} from '../format.js';
import {ownerOf} from '../placement.js';
import {link, queueLink} from '../route.js';
import {badge, button, card, empty, figure, heading, table} from '../widgets.js';

export async function clusterPage() {
  const cluster = await get('cluster');
  const {nodes, shards, pins} = cluster;
  return [
    heading('Cluster', `${plural(nodes.length, 'node')} and ${plural(shards.length, 'shard')}`),
    cluster.moves_left > 0 && rebalancingCard(cluster),
    card('Nodes', null, nodesTable(nodes)),
    card('Redis groups', null, groupsTable(cluster.redis_groups)),
    pins.length > 0 && card('Pins', null, pinsTable(pins)),
    card('Shards', null, shards.length ? shardsTable(shards) : empty('No shards yet', 'A shard opens when a queue first uses it.')),
  ];
}

const hasStopped = node => !node.url;

function rebalancingCard({shards, moves_left: left, rebalance_held: held}) {
  const placed = shards.length - left;
  return card('Rebalancing', held && badge('Outside its window: only drains and failover move shards', 'warn'), h('div.measure',
    h('p', `${plural(left, 'shard')} to go`, h('b', `${count(placed)} of ${count(shards.length)} in place`)),
    h('progress', {value: placed, max: shards.length, 'aria-label': 'Shards in place'})));
}

function nodeState(node) {
  if (node.down) return badge('Down', 'bad');
  if (hasStopped(node)) return badge('Stopped');
  if (!node.answering) return badge('Not answering', 'bad');
  if (!node.draining) return badge('Up', 'good');
  return node.shards ? badge('Draining', 'busy') : badge('Drained', 'warn');
}

const nodesTable = nodes => table([
  {title: 'Node', cell: node => node.name},
  {title: 'State', cell: nodeState},
  {title: 'Address', class: 'minor', cell: node => node.url},
  nodes.some(node => node.etcd) && {title: 'etcd', class: 'minor', cell: node => node.etcd ? 'Voter' : ''},
  {title: 'Shards', class: 'number', cell: node => figure(node.shards)},
  {title: h('span.unseen', 'Action'), class: 'number', cell: nodeActions},
], nodes, node => node.name);

const nodeActions = node => [
  node.draining ? undrainButton(node) : !node.down && drainButton(node),
  hasStopped(node) && [' ', removeButton(node)],
];

const removeButton = ({name}) => button('Remove', async () => {
  const consequence = 'Wipe its data folder first: it may hold copies of messages, which erasures will no longer reach. The node can join again later.';
  if (!await ask(`Remove ${name}?`, consequence, 'Remove it')) return;
  attempt(async () => {
    await change('DELETE', path`cluster/nodes/${name}`);
    return `Removed ${name}.`;
  });
}, {'aria-label': `Remove ${name}`});

const drainButton = ({name, shards}) => button('Drain', async () => {
  const consequence = `It hands ${plural(shards, 'shard')} to other nodes, and takes none until you undo this, even after a restart. No message is lost.`;
  if (!await ask(`Drain ${name}?`, consequence, 'Drain it')) return;
  attempt(async () => {
    await change('PUT', path`cluster/drains/${name}`);
    return `Draining ${name}.`;
  });
}, {'aria-label': `Drain ${name}`});

const undrainButton = ({name}) => button('Undo drain', () => attempt(async () => {
  await change('DELETE', path`cluster/drains/${name}`);
  return `${name} is no longer drained.`;
}), {'aria-label': `Undo drain of ${name}`});

const groupState = ({servers, in_sync: inSync}) =>
  badge(`${inSync.length} of ${servers.length} in sync`, servers.every(node => inSync.includes(node)) ? 'good' : 'warn');

const groupsTable = groups => table([
  {title: 'Group', cell: group => group.name},
  {title: 'State', cell: groupState},
  {title: 'Primary', cell: group => group.primary},
  {title: 'Servers', class: 'minor', cell: group => group.servers.map(node => group.in_sync.includes(node) ? node : `${node} (behind)`).join(', ')},
], groups, group => group.name);

const pinsTable = pins => table([
  {title: 'Tenant', cell: ({tenant}) => h('a.name', {href: link('', {tenant})}, tenant)},
  {title: 'Queue', cell: ({tenant, queue}) => queue ? h('a.name', {href: queueLink(queue, {tenant})}, queue) : h('span.faint', 'All')},
  {title: 'Node', cell: pin => pin.node},
  {title: 'Shards', class: 'number', cell: pin => h('span', {title: pin.shards.join(', ')}, count(pin.shards.length))},
], pins, pin => `${pin.tenant}/${pin.queue}`);

const isMoving = shard => shard.wanted !== '' && shard.wanted !== shard.owner;

function shardState(shard) {
  if (!shard.serving) return badge('Not served', 'bad');
  return isMoving(shard) ? badge('To move', 'busy') : badge('Serving', 'good');
}

const urgency = shard => !shard.serving || shard.error ? 2 : Number(isMoving(shard));
const urgentFirst = (a, b) => urgency(b) - urgency(a) || a.name.localeCompare(b.name, 'en', {numeric: true});

const shardsTable = shards => table([
  {title: 'Shard', cell: shard => shard.name},
  {title: 'State', cell: shardState},
  {title: 'Node', cell: shard => [ownerOf(shard), isMoving(shard) && ` → ${shard.wanted}`]},
  {title: 'Redis', class: 'minor', cell: shard => shard.redis_group},
  {title: 'Partitions', class: 'number', cell: shard => figure(shard.partitions)},
  {title: h('span', {title: 'Messages on their way to another queue'}, 'Outgoing'), class: 'number minor', cell: shard => figure(shard.moving)},
  shards.some(shard => shard.error) && {title: 'Error', class: 'outcome-cell', cell: shard => shard.error},
], shards.toSorted(urgentFirst), shard => shard.name);
