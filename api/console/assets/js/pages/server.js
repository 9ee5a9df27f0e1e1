// The whole server, for the operator.

import {change, get, getRecent, path} from '../api.js';
import {archiveCard, loadDays} from '../archive.js';
import {openForm} from '../dialog.js';
import {h} from '../dom.js';
import {census, count, plural} from '../format.js';
import {moverCard, movesCard, roomCard, upkeepCard} from '../machine.js';
import {figureColumns} from '../queues.js';
import {link} from '../route.js';
import {flowRow, loadPoints, tierRow} from '../trends.js';
import {text} from '../values.js';
import {button, card, heading, table, tiles} from '../widgets.js';

function editAccount(name, account) {
  openForm({
    title: `Account number of ${name}`,
    intro: "It is in the tenant's SQS and SNS addresses. Give the number of the AWS account that it replaces, and they stay the same.",
    fields: [{name: 'account', label: 'Account number', kind: text, value: account, wide: true, hint: "12 digits. Empty restores the tenant's own."}],
    verb: 'Save',
    async run(values) {
      const saved = await change('PUT', path`tenants/${name}`, {account: values.account ?? ''});
      return `The account number of ${name} is ${saved.account}.`;
    },
  });
}

function accountButton(name, known) {
  const account = known.find(tenant => tenant.name === name)?.account;
  return account && button(account, () => editAccount(name, account), {class: 'link', 'data-key': `account ${name}`, title: 'Change'});
}

export async function serverPage() {
  const whole = {scope: 'server'};
  const [{server, tenants = []}, points] = await Promise.all([get('overview', {limit: 1}), loadPoints(whole)]);
  const [days, {tenants: known}] = await Promise.all([loadDays(whole, server.totals), getRecent(30, 'tenants')]);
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
      {title: 'Account', class: 'minor', cell: ({name}) => accountButton(name, known)},
      {title: 'Queues', class: 'number minor', cell: tenant => count(tenant.queues)},
      ...figureColumns(),
    ], tenants, tenant => tenant.name)),
    flowRow(points),
    archiveCard(days, server.totals),
    movesCard(server),
  ];
}
