// The settings of queues, topics and subscriptions: shown, edited and given to a new one, all from one table.

import {change, get, path} from './api.js';
import {withDeadLetterQueue} from './deadletters.js';
import {ask, openForm, toast} from './dialog.js';
import {h} from './dom.js';
import {field, isEdited} from './form.js';
import {go, targetLink} from './route.js';
import {session} from './session.js';
import {duration, integer, number, pairs, policy, size, text} from './values.js';
import {card, facts, queueName, table} from './widgets.js';

// A dot in a name leads into an object. zero says what an empty field stands for, and standard is the value
// that it takes within a whole.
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
    {name: 'dead_letter.queue', label: 'Dead-letter queue', kind: text, zero: 'None', hint: 'It is created if it does not exist.'},
    {name: 'dead_letter.max_receives', label: 'Receives before dead', kind: integer, standard: 5},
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
    {name: 'require_tls', label: 'Require TLS', check: true},
    {name: 'encrypted', label: 'Encrypt at rest', check: true},
    {name: 'tags', label: 'Tags', kind: pairs, lines: 2, zero: 'name=value, one to a line', hint: pairs.hint},
  ],
};

const aboutFilter = /^filter/;
const aboutDelivery = /^(visibility|dead_letter|backoff|group_max|wait)/;
const aboutStorage = /^(tiers|max_message|quota\.bytes|dedup|content_dedup|encrypted)/;

const roleOf = ({kind, topic}) => topic ? 'subscription' : kind;
const lacks = {queue: [aboutFilter], topic: [aboutFilter, aboutDelivery], subscription: [aboutStorage]};

const allSettings = Object.values(sections).flat();
const settingsOf = target => allSettings.filter(({name}) => !lacks[roleOf(target)].some(names => names.test(name)));

// The server takes these only whole, and null removes them. Each exists if the field named here does.
const wholes = {dead_letter: 'queue', backoff: 'initial_seconds'};

const valueOf = (target, name) => name.split('.').reduce((object, key) => object?.[key], target);

// typedValue is a target's value as a form has it.
const typedValue = (target, {name, zero}) => valueOf(target, name) || (zero ? undefined : valueOf(target, name));

// layout shows a target's values, unless it is yet to be made and so has no name.
function layout(target) {
  const settings = settingsOf(target);
  const fieldOf = setting => field(target.name
    ? {...setting, value: typedValue(target, setting), placeholder: setting.zero ?? setting.standard}
    : {...setting, placeholder: setting.lines ? setting.zero : setting.standard ?? 'Default'});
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
  if (values[lead.name]) return Object.fromEntries(members.map(({name, standard}) => [name.split('.')[1], values[name] ?? standard]));
  const stray = members.find(({name}) => values[name] && isEdited(form, name));
  if (stray) throw new Error(`${stray.label} needs "${lead.label}" too.`);
  return null;
}

// PUT both creates and changes, so each form gives a condition that keeps it to its own job.
const putIf = (condition, address, request, otherwise) => change('PUT', address, request, condition).catch(problem => {
  throw problem.status === 412 ? Object.assign(problem, {message: otherwise}) : problem;
});

// fixedFields are the settings that cannot change later. A subscription inherits its topic's.
const fixedFields = ({topic}) => topic ? [
  {name: 'start', label: 'Start', options: [['now', 'Now'], ['oldest', 'At the oldest kept message']]},
] : [
  {name: 'fifo', label: 'FIFO', check: true, hint: 'Keeps order in each group. Fixed from now on.'},
  session.identity.cluster &&
    {name: 'partitions', label: 'Partitions', kind: integer, placeholder: '1', hint: 'Up to 64, to spread it over nodes. Fixed from now on.'},
].filter(Boolean);

/** create takes {kind}, with the topic and its fifo if the new queue is to be a subscription. */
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
    run({name, fifo, partitions, start, ...values}, form) {
      const request = {...changes(settings, values, form), fifo: fifo || undefined, partitions, start};
      const address = topic ? path`topics/${topic}/subscriptions/${name}` : path`${kind}s/${name}`;
      return withDeadLetterQueue({name, fifo: draft.fifo ?? (fifo || name.endsWith('.fifo'))}, request, async () => {
        await putIf({'If-None-Match': '*'}, address, request, `There is already a ${kind} named ${name}.`);
        go(targetLink({kind, name}));
        return `Created ${name}.`;
      });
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

function show(target, setting) {
  const value = valueOf(target, setting.name);
  return value && (setting.check ? 'Yes' : setting.kind.show(value));
}

const showUnset = ({check, kind, zero}) => check ? 'No' : kind === pairs ? 'None' : zero ?? kind.show(0);

// agreesDespiteConflict shows what someone else has changed since the form was opened, if anything.
function agreesDespiteConflict(opened, current, form) {
  const shown = target => setting => show(target, setting) || showUnset(setting);
  const changed = settingsOf(opened).filter(setting => shown(opened)(setting) !== shown(current)(setting));
  const fate = ({name, kind}) => !isEdited(form, name) ? 'Kept' : kind === pairs ? 'Merged with yours' : 'Replaced by yours';
  return !changed.length || ask(`Someone else has changed ${opened.name}`, 'These settings changed after you opened the form.', 'Save anyway', table([
    {title: 'Setting', cell: setting => setting.label},
    {title: 'Was', class: 'prose', cell: shown(opened)},
    {title: 'Is now', class: 'prose', cell: shown(current)},
    {title: 'If you save', cell: fate},
  ], changed, setting => setting.name));
}

// rebased lays what was edited over the current settings, since the server takes some only whole.
function rebased(values, form, opened, current) {
  const tags = new Map(Object.entries(current.tags));
  const [before, after] = [opened.tags, values.tags ?? {}].map(object => new Map(Object.entries(object)));
  for (const name of before.keys()) if (!after.has(name)) tags.delete(name);
  for (const [name, value] of after) if (before.get(name) !== value) tags.set(name, value);
  const valueFor = setting => isEdited(form, setting.name) ? values[setting.name] : typedValue(current, setting);
  return {...Object.fromEntries(settingsOf(opened).map(setting => [setting.name, valueFor(setting)])), tags: Object.fromEntries(tags)};
}

/** edit reads the settings again, since those on the page may be some seconds old. */
export const edit = ({kind, name}) => get(path`${kind}s/${name}`).then(stored => editForm({...stored, kind}), problem => toast(problem.message, 'bad'));

function editForm(target) {
  const {kind, name} = target;
  const settings = settingsOf(target);
  const address = path`${kind}s/${name}`;
  openForm({
    title: `Settings of ${name}`,
    fields: settings.map(setting => ({...setting, value: typedValue(target, setting)})),
    layout: layout(target),
    verb: 'Save',
    async run(values, form) {
      const current = await get(address);
      if (current.created_at !== target.created_at) throw new Error(`${name} has been deleted, and this is a new ${kind}. Open its settings again.`);
      if (!await agreesDespiteConflict(target, current, form)) return null;
      const request = changes(settings, rebased(values, form, target, current), form);
      const lost = losses(current, request);
      if (lost && !await ask('Drop older messages?', `${lost} This cannot be undone.`, 'Save and drop')) return null;
      return withDeadLetterQueue(current, request, async () => {
        await putIf({'If-Match': current.etag}, address, request, `${name} has just been changed, so nothing was saved. Press Save to see how.`);
        return `Saved ${name}.`;
      });
    },
  });
}

const alwaysShown = [...sections.Filter, ...sections.Delivery];

/** settingsCard lists the filter and the settings of delivery, and any other that is set. */
export function settingsCard(target) {
  return card('Settings', null, facts(settingsOf(target).map(setting => {
    const shown = show(target, setting);
    if (!shown) return alwaysShown.includes(setting) && [setting.label, showUnset(setting)];
    if (setting.name !== 'dead_letter.queue') return [setting.label, shown];
    return [setting.label, target.stats.dead_letter_missing ? h('span.late', `${shown} (missing)`) : queueName(shown)];
  })));
}
