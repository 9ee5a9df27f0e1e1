// Acting on some of a target's messages. A selection is a filter, or {ids}.
// Each action counts its messages first, and then keeps to those that it counted.

import {change, getFile, path, query} from './api.js';
import {openForm} from './dialog.js';
import {download, h} from './dom.js';
import {filterFields, isNarrowed} from './filter.js';
import {checkConfirmed, confirmField, field, readFields} from './form.js';
import {count, plural} from './format.js';
import {can, session} from './session.js';
import {integer} from './values.js';
import {banner, button} from './widgets.js';

const typingPause = 300;

const rateField = {name: 'rate', label: 'Messages a second', kind: integer, placeholder: 'No limit'};

/** selectionButtons offers what the key may do to a selection, which noun names. */
export function selectionButtons(target, selection, noun) {
  const offer = (verb, action, attributes) => button(`${verb} ${noun}`, () => action(target, selection), attributes);
  return [
    can('admin') && [target.is_dead_letter && offer('Redrive', redrive), offer('Replay', replay)],
    offer('Export', exportLines),
    can('admin') && target.kind === 'queue' && offer('Delete', deleteSelected, {class: 'danger'}),
  ];
}

export function redrive(target, selection) {
  const mustName = Boolean(session.identity.prefix);
  openCounted(target, selection, {
    job: 'redrive',
    title: `Redrive ${target.name}`,
    intro: 'A job takes the ready messages out of this queue, for another try.',
    fields: [{name: 'into', label: 'Into queue', required: mustName, placeholder: !mustName && 'Where each came from'}, rateField],
    verb: 'Redrive',
  });
}

export const replay = (target, selection) => openCounted(target, selection, {
  job: 'replay',
  title: `Replay from ${target.name}`,
  intro: 'A job sends a copy of each message, from any tier. The originals stay, so one that is still live is delivered twice.',
  fields: [{name: 'into', label: 'Into queue', required: true}, rateField],
  verb: 'Replay',
});

// Unless the messages were ticked one by one, the name is typed, as it is for a purge.
export const deleteSelected = (target, selection) => openCounted(target, selection, {
  job: 'deletion',
  title: `Delete messages from ${target.name}?`,
  intro: 'A job removes the messages from every tier. The history stays, unless the state is Acknowledged. This cannot be undone.',
  fields: selection.ids ? [] : [confirmField(target.name)],
  verb: 'Delete',
  danger: true,
  run({confirm, ...request}) {
    if (!selection.ids) checkConfirmed(confirm, target.name);
    return startJob(target, 'deletion', request);
  },
});

const exportLines = (target, selection) => openCounted(target, selection, {
  job: 'export',
  title: `Export from ${target.name}`,
  intro: 'The file has one line of JSON for each message. The messages stay as they are.',
  verb: 'Export',
  async run({ids, ...filter}) {
    const name = `${target.name}.jsonl`;
    download(name, await getFile(path`${target.kind}s/${target.name}/export`, {...filter, id: ids}));
    return `Downloaded ${name}.`;
  },
});

async function startJob({kind, name}, job, request) {
  await change('POST', path`${kind}s/${name}/${job}s`, request);
  return `The ${job} has started.`;
}

// openCounted is openForm with the selection and its count. Its button works only while the count is that of the fields.
function openCounted(target, selection, {job, fields = [], verb, run = request => startJob(target, job, request), ...rest}) {
  const filter = selection.ids ? [] : filterFields(selection);
  const tally = h('div.tally.wide', {role: 'status'});
  let counted; // the selection that the count describes, with its bound
  let latestCount = 0; // only the latest may draw
  let typing;

  openForm({
    ...rest, fields, verb,
    layout: [tally, fields.map(field), filter.length > 0 && filterSection(selection, filter, oninput)],
    run: values => run({...values, ...counted}),
  });
  const form = tally.closest('form');
  const submit = form.querySelector('footer > :last-child');
  recount();

  function show(notice, messages) {
    tally.replaceChildren(notice);
    Object.assign(submit, {disabled: !messages, textContent: messages ? `${verb} ${plural(messages, 'message')}` : verb});
  }

  function oninput() {
    latestCount++;
    show(banner('plain', 'Counting…'));
    clearTimeout(typing);
    typing = setTimeout(recount, typingPause);
  }

  async function recount() {
    const thisCount = ++latestCount;
    show(banner('plain', 'Counting…'));
    try {
      const selected = {...selection, ...readFields(form, filter)};
      for await (const sum of counts(target, {...selected, for: job})) {
        if (thisCount !== latestCount || !form.isConnected) return;
        counted = {...selected, through: sum.through};
        show(sum.cursor ? counting(sum) : announcement(sum.messages, selected), !sum.cursor && sum.messages);
      }
    } catch (problem) {
      if (thisCount === latestCount) show(banner('bad', problem.message, ' ', button('Count again', recount, {class: 'link'})));
    }
  }
}

const filterSection = (selection, fields, oninput) =>
  h('details.wide', {open: isNarrowed(selection), oninput}, h('summary', 'Which messages'), h('div.fields', fields.map(field)));

// counts yields the sum so far after each call. The last has no cursor.
async function* counts({kind, name}, request) {
  let sum = {messages: 0};
  do {
    const reply = await query(path`${kind}s/${name}/counts`, {...request, cursor: sum.cursor});
    yield sum = {...reply, messages: sum.messages + reply.count};
  } while (sum.cursor);
}

const counting = ({messages, progress}) =>
  banner('plain', h('progress', {value: progress.scanned, max: progress.total, 'aria-label': 'Progress of the count'}), `${count(messages)} so far…`);

function announcement(messages, selection) {
  if (!messages) return banner('warn', 'No message is selected that this action can take.');
  if (selection.ids) return banner('busy', `This takes ${count(messages)} of the ${count(selection.ids.length)} ticked.`);
  const scope = isNarrowed(selection) ? 'The filter selects' : 'With no filter, this takes';
  return banner('busy', `${scope} ${plural(messages, 'message')}. Later ones are left out.`);
}
