// What can be done to messages. A function takes a target if a topic allows it too, and otherwise the queue's name.

import {change, get, path} from './api.js';
import {lossToSources} from './deadletters.js';
import {attempt, openForm, toast} from './dialog.js';
import {filterFields} from './filter.js';
import {plural, someOf} from './format.js';
import {go, listLink} from './route.js';
import {session} from './session.js';
import {tiers} from './tiers.js';
import {duration, integer, pairs} from './values.js';
import {button} from './widgets.js';

const namedAtMost = 20;

const rateField = {name: 'rate', label: 'Messages a second', kind: integer, placeholder: 'No limit'};

// The latest send that had no clear answer. Sending the same again reuses its key, so that the server stores one copy.
let unanswered = null;

async function sendOnce(address, message) {
  const text = JSON.stringify([address, message]);
  const key = unanswered?.text === text ? unanswered.key : crypto.getRandomValues(new Uint32Array(4)).join('-');
  unanswered = {text, key};
  const reply = await change('POST', address, {messages: [message]}, {'Idempotency-Key': key});
  unanswered = null;
  return reply;
}

/** send asks for the queue too if none is given. */
export function send({kind = 'queue', name} = {}) {
  const [verb, done] = kind === 'topic' ? ['Publish', 'Published'] : ['Send', 'Sent'];
  openForm({
    title: name ? `${verb} to ${name}` : 'Send a message',
    fields: [
      !name && {name: 'queue', label: 'Queue', value: session.identity.prefix, required: true, wide: true},
      {name: 'body', label: 'Body', lines: 7, verbatim: true},
      {name: 'group', label: 'Group', hint: `The unit of order in a FIFO ${kind}.`},
      {name: 'dedup_id', label: 'Deduplication id'},
      {name: 'delay_seconds', label: 'Delay', kind: duration, placeholder: `The ${kind}'s`},
      {name: 'ttl_seconds', label: 'Time to live', kind: duration, placeholder: 'No limit'},
      {name: 'attributes', label: 'Attributes', kind: pairs, lines: 2, placeholder: 'name=value, one to a line'},
    ].filter(Boolean),
    verb,
    async run({queue = name, ...message}) {
      const {ids: [id], duplicates} = await sendOnce(path`${kind}s/${queue}/messages`, message);
      return duplicates ? `Not stored again: this is a duplicate of ${id}.` : `${done} ${id}.`;
    },
  });
}

/** pauseButton takes the queue itself, and resumes one that is paused. */
export const pauseButton = ({name, paused}) => button(paused ? 'Resume' : 'Pause', () => attempt(async () => {
  await change('POST', path`queues/${name}/${paused ? 'resume' : 'pause'}`);
  return paused ? `Resumed ${name}.` : `Paused ${name}. It takes sends and delivers nothing.`;
}), {'data-key': 'pause'});

export function move({kind, name}) {
  openForm({
    title: `Move ${name} to a colder tier`,
    intro: 'All that was sent until now moves. Consumers still receive it, in the same order. Nothing moves back.',
    fields: [{name: 'to', label: 'Tier', wide: true, options: [['warm', 'Warm: RocksDB'], ['cold', 'Cold: gzip archive']]}],
    verb: 'Move',
    async run({to}) {
      const {stats: before} = await get(path`${kind}s/${name}`);
      await change('POST', path`${kind}s/${name}/moves`, {to});
      const holds = tier => before.tiers[tier].bytes > 0;
      if (!tiers.slice(0, tiers.indexOf(to)).some(holds)) return `Nothing moved: ${name} has nothing in a tier that is hotter than ${to}.`;
      return to === 'warm' && holds('cold') ? `Moved what was hot in ${name} to warm. The rest stays cold.` : `Moved ${name} to ${to}.`;
    },
  });
}

export function redrive(name) {
  const mustName = Boolean(session.identity.prefix);
  openForm({
    title: `Redrive ${name}`,
    intro: 'A job takes the messages out of this queue, for another try.',
    fields: [{name: 'into', label: 'Into queue', required: mustName, placeholder: !mustName && 'Where each came from'}, rateField],
    verb: 'Start redrive',
    async run(request) {
      await change('POST', path`queues/${name}/redrives`, request);
      return 'The redrive has started.';
    },
  });
}

/** replay starts from the filter of the message browser. */
export function replay({kind, name}, filter) {
  const post = request => change('POST', path`${kind}s/${name}/replays`, request);
  openForm({
    title: `Replay from ${name}`,
    intro: 'A job sends a copy of each matching message, from any tier. The originals stay as they are.',
    fields: [...filterFields(filter), {name: 'into', label: 'Into queue', value: kind === 'queue' ? name : undefined, required: true}, rateField],
    verb: 'Start replay',
    preview: {
      label: 'Dry run',
      run: async request => `${plural((await post({...request, dry_run: true})).messages, 'message')} would be replayed.`,
    },
    async run(request) {
      await post(request);
      return 'The replay has started.';
    },
  });
}

// destroy has the name typed, so that neither a stray key nor the wrong tab can do it.
function destroy({name, verb, intro, run}) {
  openForm({
    title: `${verb} ${name}?`,
    intro: `${intro} This cannot be undone.`,
    fields: [{name: 'confirm', label: `Type ${name} to confirm`, wide: true}],
    verb,
    danger: true,
    run({confirm}) {
      if (confirm !== name) throw new Error(`That is not ${name}. Nothing was changed.`);
      return run();
    },
  });
}

export const purge = ({name, topic}) => destroy({
  name,
  verb: 'Purge',
  intro: topic
    ? `It gives up every message that it has not yet acknowledged. The other subscriptions of ${topic} keep theirs.`
    : 'Every message that is not yet acknowledged is removed, from every tier. Its history and settings stay.',
  run: async () => `Purged ${plural((await change('POST', path`queues/${name}/purge`)).purged, 'message')}.`,
});

// removal says what goes when a target is deleted, and what else that touches.
async function removal({kind, name, topic}) {
  if (topic) return `The subscription and its backlog are removed. The topic ${topic} and its other subscriptions stay.`;
  const others = await (kind === 'topic' ? lossOfSubscriptions(name) : lossToSources(name));
  return [`The ${kind}, its settings and all of its messages are removed.`, others].filter(Boolean).join(' ');
}

async function lossOfSubscriptions(topic) {
  const {subscriptions = []} = await get(path`topics/${topic}/stats`);
  const names = subscriptions.slice(0, namedAtMost).map(one => one.forward ? `SNS to ${one.forward.queue}` : one.name);
  return names.length > 0 && `With it goes every subscription: ${someOf(names, subscriptions.length)}.`;
}

export const remove = target => removal(target).then(intro => destroy({
  name: target.name,
  verb: 'Delete',
  intro,
  async run() {
    await change('DELETE', path`${target.kind}s/${target.name}`);
    go(listLink(target.kind));
    return `Deleted ${target.name}.`;
  },
}), problem => toast(problem.message, 'bad'));
