// The messages that a queue or a topic sends to itself on a cron schedule.

import {change, get, orIfUnavailable, path} from './api.js';
import {bodyPreview} from './body.js';
import {messageFields} from './compose.js';
import {ask, attempt, openForm} from './dialog.js';
import {h} from './dom.js';
import {instant, relative} from './format.js';
import {can} from './session.js';
import {badge, button, card, table} from './widgets.js';

const listOf = ({kind, name}) => path`${kind}s/${name}/schedules`;
const addressOf = (target, name) => listOf(target) + path`/${name}`;
const fetchSchedules = async target => (await get(listOf(target))).schedules;

/** loadSchedules gives null if they cannot be read at present, or by this key. */
export const loadSchedules = target => can('read') ? fetchSchedules(target).catch(orIfUnavailable(null)) : null;

export const schedulesCard = (target, schedules) => schedules && (schedules.length > 0 || can('admin')) &&
  card('Schedules', can('admin') && button('New schedule', () => create(target)), schedules.length > 0 && table([
    {title: 'Name', cell: ({name}) => h('span.group', {title: name}, name)},
    {title: 'When', cell: ({cron, time_zone: zone}) => [h('code', cron), h('small.aside', zone)]},
    {title: 'Next (UTC)', cell: next},
    {title: 'Last (UTC)', class: 'minor', cell: ({last_at: at}) => at ? instant(at) : h('span.faint', 'Never')},
    schedules.some(({last_error: error}) => error) &&
      {title: 'Last error', class: 'clip bad', cell: ({last_error: error}) => error && h('span', {title: error}, error)},
    {title: 'Body', class: 'clip', cell: ({message}) => bodyPreview(message)},
    can('admin') && {title: h('span.unseen', 'Actions'), class: 'row-actions', cell: schedule => actions(target, schedule)},
  ], schedules, schedule => schedule.name));

const next = ({paused, next_at: at}) => paused ? badge('Paused', 'warn') : at && [instant(at), h('small.aside', relative(at))];

const actions = (target, schedule) => [
  button('Edit schedule', () => edit(target, schedule)),
  button('Remove', () => remove(target, schedule), {class: 'danger'}),
];

const timingFields = [
  {name: 'cron', label: 'Cron', required: true, placeholder: '0 9 * * mon-fri', hint: 'Minute, hour, day, month and weekday.'},
  {name: 'time_zone', label: 'Time zone', placeholder: 'UTC', hint: 'Such as Europe/Berlin.'},
  {name: 'missed', label: 'Ticks missed while down', options: [['latest', 'Send the latest'], ['all', 'Send them all'], ['skip', 'Skip them']]},
  {name: 'paused', label: 'Paused', check: true, hint: 'Sends nothing for now.'},
];

// A form cannot hold a binary body or typed attributes, so it has no field for them and leaves them as they are.
function fieldsOf(target, {message = {}, ...timing}) {
  const isTyped = Object.values(message.attributes ?? {}).some(value => typeof value !== 'string');
  const leftOut = ['dedup_id', 'deliver_at', message.body_base64 && 'body', isTyped && 'attributes'];
  const filledFrom = source => spec => ({...spec, value: source[spec.name], lines: spec.lines && Math.min(spec.lines, 3)});
  return [...timingFields.map(filledFrom(timing)), ...messageFields(target).filter(({name}) => !leftOut.includes(name)).map(filledFrom(message))];
}

async function save(target, name, {cron, time_zone, missed, paused, ...message}) {
  await change('PUT', addressOf(target, name), {cron, time_zone, missed, paused, message});
  return `Saved the schedule ${name}.`;
}

const create = target => openForm({
  title: `New schedule for ${target.name}`,
  fields: [{name: 'name', label: 'Name', required: true, wide: true}, ...fieldsOf(target, {})],
  verb: 'Create',
  async run({name, ...values}) {
    if ((await fetchSchedules(target)).some(other => other.name === name)) throw new Error(`There is already a schedule named ${name}.`);
    return save(target, name, values);
  },
});

const definitionOf = ({cron, time_zone, missed, paused, message} = {}) => JSON.stringify([cron, time_zone, missed, paused, message]);

const edit = (target, schedule) => openForm({
  title: `Schedule ${schedule.name}`,
  fields: fieldsOf(target, schedule),
  verb: 'Save',
  async run(values) {
    const stored = (await fetchSchedules(target)).find(({name}) => name === schedule.name);
    if (definitionOf(stored) !== definitionOf(schedule)) throw new Error('Someone else has changed or removed this schedule. Nothing was saved.');
    return save(target, schedule.name, {...schedule.message, ...values});
  },
});

async function remove(target, {name}) {
  if (!await ask(`Remove the schedule ${name}?`, 'It sends no more. The messages that it has sent stay.', 'Remove')) return;
  attempt(async () => {
    await change('DELETE', addressOf(target, name));
    return `Removed the schedule ${name}.`;
  });
}
