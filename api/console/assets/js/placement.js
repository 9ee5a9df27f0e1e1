// Where a queue is in a cluster.

import {h} from './dom.js';
import {count} from './format.js';
import {link} from './route.js';
import {card, table} from './widgets.js';

export const ownerOf = ({owner}) => owner || h('span.late', 'None');

/** placementCard shows which nodes hold a queue's partitions. */
export function placementCard(partitions) {
  const byOwner = [...Map.groupBy(partitions, partition => partition.owner)].sort(([a], [b]) => a.localeCompare(b));
  return card('Partitions', h('a', {href: link('cluster')}, 'Cluster'), table([
    {title: 'Node', cell: ([owner]) => ownerOf({owner})},
    {title: 'Partitions', class: 'number', cell: ([, held]) => count(held.length)},
    {title: 'Shards', class: 'wrap', cell: ([, held]) => held.map(partition => partition.shard).join(', ')},
  ], byOwner, ([owner]) => owner));
}
