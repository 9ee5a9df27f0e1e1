// The tenant's keys: what each may do, when it ends, and whether anything still uses it.

import {change, get, path} from '../api.js';
import {now} from '../clock.js';
import {ask, attempt, closeButton, openDialog, openForm} from '../dialog.js';
import {h} from '../dom.js';
import {instant, plural, relative} from '../format.js';
import {session} from '../session.js';
import {duration} from '../values.js';
import {badge, button, card, empty, heading, table} from '../widgets.js';

const soon = 7 * 86_400_000;

const scopes = {
  send: 'Send and publish.',
  consume: 'Receive and acknowledge.',
  metrics: 'See figures and settings, but no messages.',
  read: 'See figures, settings, jobs and messages.',
  admin: 'Everything, including making keys.',
  'server-metrics': 'Scrape /metrics for all tenants and the server itself.',
};

const mayGrant = scope => scope !== 'server-metrics' || session.identity.operator;

export async function keysPage(params) {
  const tenant = params.tenant ?? session.identity.tenant;
  const {keys} = await get('keys', {tenant});
  // The first key closes an open server, which would sign this page out before it had shown the secret.
  const isOpen = session.identity.key === 'local';
  const advice = isOpen ? ['This server needs no credential until it has a key. Make the first with ', h('code', 'tierq keys create')] : 'Press New key.';
  return [
    heading('Keys', `${plural(keys.length, 'key')} in ${tenant}`, !isOpen && button('New key', () => create(tenant), {class: 'primary'})),
    card('Keys', null, keys.length ? keysTable(keys) : empty('No keys yet', advice)),
  ];
}

const when = (at, otherwise) => at ? h('time', {datetime: at, title: `${instant(at)} UTC`}, relative(at)) : h('span.faint', otherwise);

const badges = key => [
  key.id === session.identity.key && badge('Yours'),
  key.suspended && badge('Suspended', 'warn'),
  key.expired ? badge('Expired', 'bad') : Date.parse(key.expires_at) - now() < soon && badge('Expires soon', 'warn'),
];

const keysTable = keys => table([
  {title: 'Id', cell: key => [h('code', key.id), badges(key)]},
  {title: 'Name', cell: ({name}) => name && h('span.group', {title: name}, name)},
  {title: 'Scopes', cell: key => key.scopes.join(', ')},
  {title: 'Prefix', class: 'minor', cell: key => key.prefix},
  {title: 'Created', class: 'minor', cell: key => h('span', {title: `By ${key.created_by}`}, when(key.created_at, 'In the settings'))},
  {title: 'Expires', cell: key => when(key.expires_at, 'Never')},
  {title: 'Last used', cell: key => when(key.last_used_at, 'Not seen')},
  {title: h('span.unseen', 'Actions'), class: 'row-actions', cell: revokeButton},
], keys, key => key.id);

function revokeButton({id}) {
  const consequence = id === session.identity.key ? 'It is the key that you are signed in with.' : 'Every program that uses it is refused from now on.';
  return button('Revoke', async () => {
    if (!await ask(`Revoke ${id}?`, `${consequence} This cannot be undone.`, 'Revoke it')) return;
    attempt(async () => {
      await change('DELETE', path`keys/${id}`);
      return `Revoked ${id}.`;
    });
  }, {'aria-label': `Revoke ${id}`});
}

const create = tenant => openForm({
  title: `New key in ${tenant}`,
  verb: 'Create',
  fields: [
    {name: 'name', label: 'Name', hint: 'What the key is for.', wide: true},
    {name: 'expires_in_seconds', label: 'Expires after', kind: duration, placeholder: session.identity.expires_at ? 'When yours does' : 'Never', hint: 'Such as 90d.'},
    {name: 'prefix', label: 'Prefix', placeholder: 'Any name', hint: 'Of the queues and topics that it may use.'},
    ...Object.entries(scopes).filter(([name]) => mayGrant(name)).map(([name, hint]) => ({name, label: name, hint, check: true})),
  ],
  async run({name, prefix, expires_in_seconds: life, ...ticked}) {
    const key = await change('POST', 'keys', {tenant, name, prefix, expires_in_seconds: life, scopes: Object.keys(scopes).filter(scope => ticked[scope])});
    showSecret(key);
    return `Created ${key.id}.`;
  },
});

const showSecret = ({id, secret, token}) => openDialog('Copy the key now',
  h('p.intro', 'The server never shows its secret again.'),
  h('pre', `TIERQ_TOKEN=${token}\n\nAWS_ACCESS_KEY_ID=${id}\nAWS_SECRET_ACCESS_KEY=${secret}`),
  h('footer', closeButton('Done')));
