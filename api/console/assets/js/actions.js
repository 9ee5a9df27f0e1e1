// What can be done to a whole queue or topic.

import {change, get, path} from './api.js';
import {messageFields} from './compose.js';
import {lossToSources} from './deadletters.js';
import {attempt, openForm, toast} from './dialog.js';
import {checkConfirmed, confirmField} from './form.js';
import {plural, someOf} from './format.js';
import {go, listLink} from './route.js';
import {session} from './session.js';
import {tiers} from './tiers.js';
import {button} from './widgets.js';

const namedAtMost = 20;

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
export function send({kind = 'queue', name, fifo} = {}) {
  const [verb, done] = kind === 'topic' ? ['Publish', 'Published'] : ['Send', 'Sent'];
  const queueField = {name: 'queue', label: 'Queue', value: session.identity.prefix, required: true, wide: true};
  openForm({
    title: name ? `${verb} to ${name}` : 'Send a message',
    fields: [...name ? [] : [queueField], ...messageFields({kind, fifo})],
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

function destroy({name, verb, intro, run}) {
  openForm({
    title: `${verb} ${name}?`,
    intro: `${intro} This cannot be undone.`,
    fields: [confirmField(name)],
    verb,
    danger: true,
    run({confirm}) {
      checkConfirmed(confirm, name);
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
