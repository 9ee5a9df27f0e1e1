// The settings of queues, topics and subscriptions: shown, edited and given to a new one, all from one table.

import {change, get, path} from './api.js';
import {ask, openForm} from './dialog.js';
import {h} from './dom.js';
import {field, isEdited} from './form.js';
import {go, targetLink} from './route.js';
import {session} from './session.js';
import {duration, integer, number, pairs, policy, size, text} from './values.js';
import {card, facts, queueName} from './widgets.js';

// A dot in a name leads into an object. zero says what an empty field stands for.
// A queue has every setting but the filter. A topic has none about delivery, and a subscription none about storage.
const sections = {
  Filter: [
    {name: 'filter', label: 'Filter policy', kind: policy, lines: 3, zero: 'Every message', hint: 'JSON, such as {"region": ["eu"]}.'},
    {name: 'filter_scope', label: 'Filter reads', kind: text, options: [['attributes', 'The attributes'], ['body', 'The JSON body']]},
  ],
  Delivery: [
    {name: 'visibility_seconds', label: 'Lease', kind: duration, hint: 'Such as 30s, 5m or 1d 12h.'},
    {name: 'delay_seconds', label: 'Delay', kind: duration, zero: 'None'},
    {name: 'retention_seconds', label: 'Retention', kind: duration, zero: 'Until acknowledged', hint: 'Older messages are dropped.'},
    {name: 'history_seconds', label: 'History', kind: duration, zero: 'None', hint: 'Keeps acknowledged messages to this age.'},
  ],
  'Retries and dead letters': [
    {name: 'dead_letter.queue', label: 'Dead-letter queue', kind: text, zero: 'None'},
    {name: 'dead_letter.max_receives', label: 'Receives before dead', kind: integer},
    {name: 'backoff.initial_seconds', label: 'First retry after', kind: duration, zero: 'At once'},
    {name: 'backoff.max_seconds', label: 'Longest retry wait', kind: duration, zero: 'A year'},
    {name: 'backoff.factor', label: 'Retry factor', kind: number, zero: '2'},
  ],
  Tiers: [
    {name: 'tiers.hot_seconds', label: 'Hot age', kind: duration, zero: "The server's"},
    {name: 'tiers.hot_bytes', label: 'Hot size', kind: size, zero: "The server's"},
    {name: 'tiers.warm_seconds', label: 'Warm age', kind: duration, zero: "The server's"},
    {name: 'tiers.warm_bytes', label: 'Warm size', kind: size, zero: "The server's"},
    {name: 'tiers.archive_schedule', label: 'Archive schedule', kind: text, zero: "The server's", hint: 'Cron, in UTC.'},
  ],
  'Limits, deduplication and tags': [
    {name: 'max_message_bytes', label: 'Largest message', kind: size},
    {name: 'group_max_in_flight', label: 'In flight per group', kind: integer, zero: 'No limit'},
    {name: 'quota.bytes', label: 'Stored bytes', kind: size, zero: 'No limit'},
    {name: 'quota.requests_per_second', label: 'Requests a second', kind: number, zero: 'No limit'},
    {name: 'wait_seconds', label: 'Receive wait', kind: duration, zero: 'None'},
    {name: 'dedup_window_seconds', label: 'Deduplication window', kind: duration},
    {name: 'content_dedup', label: 'Deduplicate by body', check: true},
    {name: 'dedup_per_group', label: 'Deduplicate per group', check: true},
    {name: 'tags', label: 'Tags', kind: pairs, lines: 2, zero: 'name=value, one to a line'},
  ],
};

const aboutFilter = /^filter/;
const aboutDelivery = /^(visibility|dead_letter|backoff|group_max|wait)/;
const aboutStorage = /^(tiers|max_message|quota\.bytes|dedup|content_dedup)/;

const roleOf = ({kind, topic}) => topic ? 'subscription' : kind;
const lacks = {queue: [aboutFilter], topic: [aboutFilter, aboutDelivery], subscription: [aboutStorage]};

const allSettings = Object.values(sections).flat();
const settingsOf = target => allSettings.filter(({name}) => !lacks[roleOf(target)].some(names => names.test(name)));

// The server takes these only whole, and null removes them. Each exists if the field named here does.
const wholes = {dead_letter: 'queue', backoff: 'initial_seconds'};

const valueOf = (target, name) => name.split('.').reduce((object, key) => object?.[key], target);

// layout shows a target's values, unless it is yet to be made and so has no name.
function layout(target) {
  const settings = settingsOf(target);
  const fieldOf = setting => field(target.name
    ? {...setting, value: valueOf(target, setting.name) || (setting.zero ? undefined : valueOf(target, setting.name)), placeholder: setting.zero}
    : {...setting, placeholder: setting.lines ? setting.zero : 'Default'});
  return Object.entries(sections)
    .map(([title, members]) => [title, members.filter(setting => settings.includes(setting))])
    .filter(([, members]) => members.length)
    .map(([title, members], i) => h('details.wide', {open: i === 0}, h('summary', title), h('div.fields', members.map(fieldOf))));
}

// changes holds only what was edited, so that it cannot undo what someone else changed meanwhile.
function changes(settings, values, form) {
  const request = {};
  for (const setting of settings.filter(({name}) => isEdited(form, name))) {
    const [outer, inner] = setting.name.split('.');
    if (outer in wholes) request[outer] = whole(outer, values, form);
    else if (inner) request[outer] = {...request[outer], [inner]: values[setting.name] ?? zeroOf(setting)};
    else request[outer] = values[setting.name] ?? zeroOf(setting);
  }
  return request;
}

function zeroOf({label, kind, zero}) {
  if (!zero) throw new Error(`${label} needs a value.`);
  return kind.parse([text, pairs, policy].includes(kind) ? '' : '0');
}

function whole(outer, values, form) {
  const members = allSettings.filter(({name}) => name.startsWith(`${outer}.`));
  const lead = members.find(({name}) => name === `${outer}.${wholes[outer]}`);
  if (values[lead.name]) return Object.fromEntries(members.map(({name}) => [name.split('.')[1], values[name]]));
  const stray = members.find(({name}) => values[name] && isEdited(form, name));
  if (stray) throw new Error(`${stray.label} needs "${lead.label}" too.`);
  return null;
}

// PUT both creates and changes, and neither form may do the other's job.
const exists = async ({kind, name}) => (await get(`${kind}s`, {prefix: name, limit: 1}))[`${kind}s`][0]?.name === name;

// fixedFields are the settings that cannot change later. A subscription inherits its topic's.
const fixedFields = ({topic}) => topic ? [
  {name: 'start', label: 'Start', options: [['now', 'Now'], ['oldest', 'At the oldest kept message']]},
] : [
  {name: 'fifo', label: 'FIFO', check: true, hint: 'Keeps order in each group. Fixed from now on.'},
  session.identity.cluster &&
    {name: 'partitions', label: 'Partitions', kind: integer, placeholder: '1', hint: 'Up to 64, to spread it over nodes. Fixed from now on.'},
].filter(Boolean);

/** create takes {kind}, with the topic if the new queue is to be a subscription. */
export function create(draft) {
  const {kind, topic} = draft;
  const settings = settingsOf(draft);
  const basics = [
    {name: 'name', label: 'Name', value: session.identity.prefix, required: true, wide: true, hint: 'Letters, digits, _ and -, with dots between them.'},
    ...fixedFields(draft),
  ];
  openForm({
    title: `New ${roleOf(draft)}`,
    fields: [...basics, ...settings],
    layout: [basics.map(field), layout(draft)],
    verb: 'Create',
    async run({name, fifo, partitions, start, ...values}, form) {
      const request = {...changes(settings, values, form), fifo: fifo || undefined, partitions, start};
      if (await exists({kind, name})) throw new Error(`There is already a ${kind} named ${name}.`);
      await change('PUT', topic ? path`topics/${topic}/subscriptions/${name}` : path`${kind}s/${name}`, request);
      go(targetLink({kind, name}));
      return `Created ${name}.`;
    },
  });
}

// losses says what a request would drop.
function losses(target, {retention_seconds: retention, history_seconds: history}) {
  return [
    retention > 0 && retention < (target.retention_seconds || Infinity) && `Messages older than ${duration.show(retention)} are dropped.`,
    history < target.history_seconds && `Acknowledged messages older than ${duration.show(history)} are dropped.`,
  ].filter(Boolean).join(' ');
}

export function edit(target) {
  const settings = settingsOf(target);
  openForm({
    title: `Settings of ${target.name}`,
    fields: settings,
    layout: layout(target),
    verb: 'Save',
    async run(values, form) {
      const request = changes(settings, values, form);
      const lost = losses(target, request);
      if (lost && !await ask('Drop older messages?', `${lost} This cannot be undone.`, 'Save and drop')) return null;
      if (!await exists(target)) throw new Error(`${target.name} has been deleted.`);
      await change('PUT', path`${target.kind}s/${target.name}`, request);
      return `Saved ${target.name}.`;
    },
  });
}

const alwaysShown = [...sections.Filter, ...sections.Delivery];

/** settingsCard lists the filter and the settings of delivery, and any other that is set. */
export function settingsCard(target) {
  return card('Settings', null, facts(settingsOf(target).map(setting => {
    const value = valueOf(target, setting.name);
    const shown = value && (setting.check ? 'Yes' : setting.kind.show(value));
    if (!shown) return alwaysShown.includes(setting) && [setting.label, setting.zero ?? setting.kind.show(0)];
    return [setting.label, setting.name === 'dead_letter.queue' ? queueName(value) : shown];
  })));
}
