// The pages that show no figures: sign-in, and what stands in for a page that cannot be shown.

import {send} from '../actions.js';
import {whoami} from '../api.js';
import {h} from '../dom.js';
import {submitted} from '../form.js';
import {link, refresh} from '../route.js';
import {can, session} from '../session.js';
import {button, empty, heading} from '../widgets.js';

export function signInPage(reason) {
  const outcome = h('p.outcome.bad', {role: 'alert'}, reason);
  async function signIn(form) {
    const token = form.elements.token.value.trim();
    try {
      if (!/^[ -~]+$/.test(token)) throw new Error('That is not a token. Paste it again, with nothing around it.');
      session.identity = await whoami(token);
      session.begin(token);
      refresh();
    } catch (error) {
      outcome.textContent = error.message;
    }
  }
  return h('form.card.sign-in', {onsubmit: submitted(signIn)},
    h('h1', 'Sign in'),
    h('label.field', h('span', 'Token'),
      h('input', {name: 'token', type: 'password', required: true, autocomplete: 'off', autofocus: true}),
      h('small', "A key's ID.SECRET, or the operator's token. It is kept only in this tab.")),
    outcome,
    h('button.primary', 'Sign in'),
    h('small', 'No key yet? Make one with ', h('code', 'tierq keys create')));
}

export const unreadablePage = () => [
  heading('Overview', null, can('send') && button('Send', () => send(), {class: 'primary'})),
  h('div.card', empty('This key cannot read queues', `Its scopes are: ${session.identity.scopes.join(', ')}. To see figures, sign in with a key that has metrics, read or admin.`)),
];

export function problemPage(problem) {
  const lasting = problem.status >= 400 && problem.status < 429;
  return h('div.card', empty(lasting ? 'There is nothing to show here' : 'The figures could not be loaded', problem.message,
    lasting ? h('a', {href: link('')}, 'Go to the overview') : 'The console keeps trying.'));
}
