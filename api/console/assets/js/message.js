// One message in full. Its body is shown exactly as sent, as text.

import {change, get, path} from './api.js';
import {ask, attempt, closeButton, openDialog} from './dialog.js';
import {h} from './dom.js';
import {stateTones} from './filter.js';
import {bytes, count, instant, plural, sentence} from './format.js';
import {can} from './session.js';
import {tierLabel} from './tiers.js';
import {badge, button, facts, queueName, targetName} from './widgets.js';

export const stateBadge = state => badge(sentence(state), stateTones[state]);

export const lastError = message => message.last_error || message.origin?.error;

export async function lookUp({kind, name}, id) {
  const message = await get(path`${kind}s/${name}/messages/${id}`);
  showMessage({kind, name: message.queue}, message);
}

export function showMessage(target, message) {
  const inQueue = target.kind === 'queue';
  const {origin, body, body_base64: base64} = message;
  const when = (label, at) => at && [label, `${instant(at)} UTC`];
  const attributes = Object.entries(message.attributes ?? {});
  const dialog = openDialog('Message',
    facts([
      ['Id', h('code', message.id)],
      message.queue && [sentence(target.kind), targetName(target)],
      message.tier && ['Read from', tierLabel(message.tier)],
      ['State', stateBadge(message.state)],
      when('Sent', message.sent_at),
      when('First received', message.first_received_at),
      when('Expires', message.expires_at),
      inQueue && ['Receives', count(message.receive_count)],
      message.group && ['Group', message.group],
      message.dedup_id && ['Deduplication id', message.dedup_id],
      origin && ['Came from', [queueName(origin.queue), `, after ${plural(origin.receive_count, 'receive')}`]],
      origin && origin.id !== message.id && ['Former id', h('code', origin.id)],
    ]),
    lastError(message) ? [h('h3', 'Last error'), h('pre.bad', lastError(message))] : null,
    attributes.length > 0 && [h('h3', 'Attributes'), facts(attributes.map(([name, value]) => [name, attributeText(value)]))],
    h('h3', base64 ? `Body, in base64: ${bytes(atob(base64).length)}` : `Body: ${bytes(new Blob([body ?? '']).size)}`),
    h('pre.body', {tabindex: 0}, base64 ?? body),
    h('footer', inQueue && can('admin') && button('Delete message', remove, {class: 'danger'}), closeButton('Close', {autofocus: true})));

  async function remove() {
    if (!await ask('Delete this message?', `${message.id} is removed from ${target.name}. This cannot be undone.`, 'Delete')) return;
    dialog.close();
    attempt(async () => {
      await change('DELETE', path`queues/${target.name}/messages/${message.id}`);
      return 'Deleted the message.';
    });
  }
}

const attributeText = value => typeof value === 'string' ? value : `${value.value ?? value.value_base64} (${value.type})`;
