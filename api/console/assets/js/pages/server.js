// The whole server, for the operator.

import {get} from '../api.js';
import {archiveCard, loadDays} from '../archive.js';
import {h} from '../dom.js';
import {census, count, plural} from '../format.js';
import {moverCard, movesCard, roomCard, upkeepCard} from '../machine.js';
import {figureColumns} from '../queues.js';
import {link} from '../route.js';
import {flowRow, loadPoints, tierRow} from '../trends.js';
import {card, heading, table, tiles} from '../widgets.js';

export async function serverPage() {
  const whole = {scope: 'server'};
  const [{server, tenants = []}, points] = await Promise.all([get('overview', {limit: 1}), loadPoints(whole)]);
  const days = await loadDays(whole, server.totals);
  return [
    heading('Server', [
      `${census(server.totals)} in ${plural(tenants.length, 'tenant')}`,
      server.node && ` across the cluster. Mover, room, upkeep and moves are those of node ${server.node}.`,
    ]),
    tiles(server.totals),
    h('div.row', moverCard(server), roomCard(server), upkeepCard(server)),
    tierRow(server.totals, points),
    tenants.length > 0 && card('Tenants', null, table([
      {title: 'Tenant', cell: ({name}) => h('a.name', {href: link('', {tenant: name})}, name)},
      {title: 'Queues', class: 'number minor', cell: tenant => count(tenant.queues)},
      ...figureColumns(),
    ], tenants, tenant => tenant.name)),
    flowRow(points),
    archiveCard(days, server.totals),
    movesCard(server),
  ];
}
