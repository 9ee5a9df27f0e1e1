// Dialogs and passing notices. They live outside the page, so a refresh never touches them.

import {h} from './dom.js';
import {field, inLabels, readFields, submitted} from './form.js';
import {refresh} from './route.js';

const toastLife = 6000;

export function toast(text, tone = 'good') {
  const notice = h(`div.toast.${tone}`, text);
  document.getElementById('toasts').append(notice);
  setTimeout(() => notice.remove(), toastLife);
}

/** attempt runs an action that has no dialog, and shows the text that it returns or throws. */
export async function attempt(action) {
  try {
    toast(await action());
  } catch (error) {
    toast(error.message, 'bad');
  }
  refresh();
}

/** openDialog shows a modal dialog, and returns it. Closing it gives the focus back. */
export function openDialog(title, ...content) {
  const dialog = h('dialog', {'aria-label': title}, h('h2', title), content);
  dialog.addEventListener('close', () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export const closeButton = (label, attributes) =>
  h('button', {type: 'button', onclick: event => event.target.closest('dialog').close(), ...attributes}, label);

export function closeDialogs() {
  for (const dialog of document.querySelectorAll('dialog')) dialog.close();
}

/**
 * openForm asks for fields, and passes their values and the form to run. The dialog closes when run
 * returns a notice, and stays as typed when run throws or returns nothing.
 */
export function openForm({title, intro, fields = [], layout = fields.map(field), verb, danger, run}) {
  const outcome = h('p.outcome', {role: 'alert'});
  const cancelButton = closeButton('Cancel');
  const say = (text, tone = '') => Object.assign(outcome, {textContent: text, className: `outcome ${tone}`});

  async function submit(form) {
    if (form.ariaBusy) return;
    setBusy(form, true);
    try {
      finish(await run(readFields(form, fields), form));
    } catch (error) {
      const text = error.status === 400 ? inLabels(error.message.replace(/^messages\[0\]\W+/, ''), fields) : error.message;
      if (dialog.open) say(text, 'bad');
      else toast(text, 'bad');
    }
    setBusy(form, false);
  }

  // A request that is on its way cannot be taken back, so nothing may offer to.
  function setBusy(form, busy) {
    form.ariaBusy = busy ? 'true' : null;
    cancelButton.textContent = busy ? 'Close' : 'Cancel';
    if (busy) say('Waiting for the server. Closing this does not stop the request.', 'busy');
    else if (outcome.matches('.busy')) say('');
  }

  function finish(notice) {
    if (!notice) return;
    dialog.close();
    toast(notice);
    refresh();
  }

  const dialog = openDialog(title, h('form', {onsubmit: submitted(submit), oninput: () => say('')},
    intro && h('p.intro', intro),
    h('div.fields', layout),
    h('footer', outcome, cancelButton, h(danger ? 'button.danger.solid' : 'button.primary', verb))));
}

/** ask resolves to whether the user agreed to something that destroys. Any details go below the consequence. */
export function ask(title, consequence, verb, details) {
  const agree = h('button.danger.solid', {onclick: () => dialog.close('yes')}, verb);
  const dialog = openDialog(title, h('p.intro', consequence), details, h('footer', closeButton('Cancel'), agree));
  return new Promise(resolve => dialog.addEventListener('close', () => resolve(dialog.returnValue === 'yes')));
}
