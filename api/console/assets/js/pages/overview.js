// One tenant: what is behind, its queues, and where their messages live.

import {archiveCard, loadDays} from '../archive.js';
import {backlog, loadOldest, otherTenants} from '../backlog.js';
import {bytes, census} from '../format.js';
import {listCard, loadList} from '../list.js';
import {queueList} from '../queues.js';
import {resumeAllButton} from '../resume.js';
import {can, session} from '../session.js';
import {create} from '../settings.js';
import {forgottenBanner} from '../subscriptions.js';
import {total} from '../tiers.js';
import {flowRow, loadPoints, tierRow} from '../trends.js';
import {button, heading, tiles} from '../widgets.js';

export async function overviewPage(params) {
  const [overview, oldest, points] = await Promise.all([loadList(queueList, params), loadOldest(), loadPoints({scope: 'tenant'})]);
  const {totals, tenants, forgotten = []} = overview;
  const days = await loadDays({scope: 'tenant'}, totals);
  const tenant = params.tenant ?? session.identity.tenant;
  const summary = `${census(totals)} in ${tenant}, holding ${bytes(total(totals, 'bytes'))}`;
  const inUse = totals.queues > 0 || totals.topics > 0;
  return [
    heading('Overview', summary, resumeAllButton(tenant, [...overview.queues, ...oldest]),
      can('admin') && button('New queue', () => create({kind: 'queue'}), {class: 'primary'})),
    forgotten.map(forgottenBanner),
    backlog(oldest),
    otherTenants(tenants, tenant),
    inUse && [tiles({...totals, is_dead_letter: oldest[0]?.is_dead_letter}), tierRow(totals, points)],
    listCard(queueList, params, overview.queues, overview.matched),
    inUse && [flowRow(points), archiveCard(days, totals)],
  ];
}
