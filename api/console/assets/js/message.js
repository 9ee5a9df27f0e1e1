// One message in full: what it carries, and what has happened to it.

import {change, forget, get, path} from './api.js';
import {bodyViewer, hasBody} from './body.js';
import {ask, attempt, closeButton, openDialog} from './dialog.js';
import {h} from './dom.js';
import {stateTones} from './filter.js';
import {count, exactInstant, plural, sentence} from './format.js';
import {refresh} from './route.js';
import {can} from './session.js';
import {tierLabel} from './tiers.js';
import {badge, banner, button, facts, queueName, targetName} from './widgets.js';

export const stateBadge = state => badge(sentence(state), stateTones[state]);

export async function lookUp({kind, name}, id) {
  const message = await get(path`${kind}s/${name}/messages/${id}`);
  showMessage({kind, name: message.queue}, message);
}

/** openListed looks a message up again, since its row may be old. If that fails, it shows the row's copy and says so. */
export const openListed = (target, listed) => lookUp(target, listed.id).catch(problem => {
  const gone = problem.status === 404;
  showMessage(target, listed, `${gone ? `This message is no longer in ${target.name}.` : problem.message} Here it is as it was when listed.`);
  if (!gone) return;
  forget();
  refresh();
});

function showMessage(target, message, whyOld) {
  const attributes = Object.entries(message.attributes ?? {});
  const deletable = !whyOld && target.kind === 'queue' && message.state !== 'acknowledged' && can('admin');
  const dialog = openDialog('Message',
    whyOld && banner('warn', whyOld),
    h('div.columns',
      details(target, message),
      h('div',
        message.story && [h('h3', 'Story (UTC)'), h('ol.story', message.story.map(step => storyStep(step, target)))],
        attributes.length > 0 && [h('h3', 'Attributes'), facts(attributes.map(([name, value]) => [name, attributeText(value)]))])),
    hasBody(message) && bodyViewer(message),
    h('footer', deletable && button('Delete message', remove, {class: 'danger'}), closeButton('Close', {autofocus: true})));
  dialog.scrollTop = 0; // focusing Close has scrolled to the end

  async function remove() {
    if (!await ask('Delete this message?', `${message.id} is removed from ${target.name}. This cannot be undone.`, 'Delete')) return;
    dialog.close();
    attempt(async () => {
      await change('DELETE', path`queues/${target.name}/messages/${message.id}`);
      return 'Deleted the message.';
    });
  }
}

function details(target, message) {
  const {origin} = message;
  const when = (label, at) => at && [label, `${exactInstant(at)} UTC`];
  const code = (label, text) => text && [label, h('code', text)];
  return facts([
    code('Id', message.id),
    message.queue && [sentence(target.kind), targetName(target)],
    message.tier && ['Read from', tierLabel(message.tier)],
    ['State', stateBadge(message.state)],
    message.priority && ['Priority', message.priority],
    when('Sent', message.sent_at),
    when('Due', message.due_at),
    when('First received', message.first_received_at),
    when('Expires', message.expires_at),
    target.kind === 'queue' && ['Receives', count(message.receive_count)],
    message.group && ['Group', message.group],
    message.dedup_id && ['Deduplication id', message.dedup_id],
    code('Trace parent', message.traceparent),
    code('Trace state', message.tracestate),
    origin && ['Came from', [queueName(origin.queue), `, after ${plural(origin.receive_count, 'receive')}`]],
    origin && origin.id !== message.id && code('Former id', origin.id),
  ]);
}

const events = {
  sent: ['Sent', 'to', 'plain'],
  received: ['Received', 'from', 'busy'],
  failed: ['Failed', 'in', 'bad'],
  dead_lettered: ['Dead-lettered', 'from', 'bad'],
  redriven: ['Redriven', 'to', 'busy'],
  replayed: ['Replayed', 'into', 'busy'],
  acknowledged: ['Acknowledged', 'in', 'good'],
};

function storyStep({event, at, queue, count: times, error}, {kind}) {
  const [verb, preposition, tone] = events[event] ?? [sentence(event), 'in', 'plain'];
  return h(`li.${tone}`,
    h('span', h('b', verb), times > 1 && ` ${plural(times, 'time')}`, queue && [` ${preposition} `, targetName({kind, name: queue})]),
    at && h('time', exactInstant(at)),
    error && h('pre.bad', error));
}

const attributeText = value => typeof value === 'string' ? value : `${value.value ?? value.value_base64} (${value.type})`;
