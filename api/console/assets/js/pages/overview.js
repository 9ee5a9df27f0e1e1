// One tenant: what is behind, its queues, and where their messages live.

import {archiveCard, loadDays} from '../archive.js';
import {backlog, loadOldest, otherTenants} from '../backlog.js';
import {bytes, plural} from '../format.js';
import {diskBanner} from '../machine.js';
import {loadQueues, queuesCard} from '../queues.js';
import {can, session} from '../session.js';
import {create} from '../settings.js';
import {total} from '../tiers.js';
import {flowRow, loadPoints, tierRow} from '../trends.js';
import {button, damageBanner, heading, tiles} from '../widgets.js';

export async function overviewPage(params) {
  const [overview, oldest, points, days] = await Promise.all([loadQueues(params), loadOldest(), loadPoints({scope: 'tenant'}), loadDays({scope: 'tenant'})]);
  const {totals, server, tenants} = overview;
  const tenant = params.tenant ?? session.identity.tenant;
  const summary = `${plural(totals.queues, 'queue')} in ${tenant}, holding ${bytes(total(totals, 'bytes'))}`;
  const inUse = totals.queues > 0;
  return [
    heading('Overview', summary, can('admin') && button('New queue', create, {class: 'primary'})),
    server && diskBanner(server),
    damageBanner(totals),
    backlog(oldest),
    otherTenants(tenants, tenant),
    inUse && [tiles({...totals, is_dead_letter: oldest[0]?.is_dead_letter}), tierRow(totals, points)],
    queuesCard(overview, params),
    inUse && [flowRow(points), archiveCard(days)],
  ];
}
