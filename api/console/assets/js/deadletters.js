// A dead-letter queue and its sources: creating them together, and saying when one has lost the other.

import {change, get, path} from './api.js';
import {attempt} from './dialog.js';
import {someOf} from './format.js';
import {can, canSee} from './session.js';
import {banner, button} from './widgets.js';

const namedAtMost = 20;

// createIfMissing reports whether it created the queue.
async function createIfMissing(name, fifo) {
  if ((await get('queues', {prefix: name, limit: 1})).queues[0]?.name === name) return false;
  await change('PUT', path`queues/${name}`, {fifo}, {'If-None-Match': '*'});
  return true;
}

/** withDeadLetterQueue runs save once the dead-letter queue that a request names exists, and returns the notice of both. */
export async function withDeadLetterQueue({name, fifo}, request, save) {
  const target = request.dead_letter?.queue;
  if (target === name) throw new Error('Dead-letter queue must be another queue.');
  if (!target || !await createIfMissing(target, Boolean(fifo))) return save();
  try {
    return `${await save()} Created ${target} for its dead letters.`;
  } catch (problem) {
    const refused = problem.status >= 400 && problem.status < 500; // otherwise it may have been saved
    if (refused) await change('DELETE', path`queues/${target}`);
    throw problem;
  }
}

/** lossToSources says what the deletion of a queue does to those that send it their dead letters, if any do. */
export async function lossToSources(name) {
  const {queues, matched} = await get('overview', {sources_of: name, limit: namedAtMost});
  const names = queues.map(({name, subscription}) => subscription?.forwards_to ? `SNS to ${subscription.forwards_to}` : name);
  return matched > 0 && `It takes the dead letters of ${someOf(names, matched)}. Without it, their messages that keep failing have nowhere to go.`;
}

export function missingBanner({stats, dead_letter: deadLetter, fifo}) {
  if (!stats.dead_letter_missing || !deadLetter) return false;
  const {queue} = deadLetter;
  const restore = () => attempt(async () => {
    if (await createIfMissing(queue, fifo)) return `Created ${queue}.`;
    throw new Error(`There is a queue named ${queue} now. To take these dead letters it must be ${fifo ? 'FIFO' : 'standard'}.`);
  });
  return banner('bad', `The dead-letter queue ${queue} is missing, so messages that keep failing are retried without end. `,
    can('admin') && canSee(queue) && button('Create it', restore, {class: 'link'}));
}
