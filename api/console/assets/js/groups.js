// A queue's deepest groups, and those that are paused.

import {change, forget, getRecent, path} from './api.js';
import {attempt, openForm} from './dialog.js';
import {h} from './dom.js';
import {setParams} from './route.js';
import {deleteSelected} from './selection.js';
import {can} from './session.js';
import {badge, banner, button, card, figure, table} from './widgets.js';

const mostShown = 10;

/** loadGroups makes the server walk the queue's index, so it waits to be asked, and then holds still until a job ends. */
export const loadGroups = ({name}, params, jobs) => params.groups &&
  getRecent(Infinity, path`queues/${name}/groups`, {limit: mostShown}, jobs.map(job => job.state).join()).catch(problem => ({problem}));

function countGroups() {
  forget();
  setParams({groups: 'deepest'});
}

export function groupsCard(queue, {groups: deepest, problem} = {}) {
  const paused = queue.paused_groups ?? [];
  const uncounted = paused.filter(name => !deepest?.some(({group}) => group === name)).map(group => ({group}));
  const rows = [...deepest ?? [], ...uncounted].map(row => ({...row, paused: paused.includes(row.group)}));
  const tools = h('div.actions',
    can('admin') && button('Pause a group', () => askForGroup(queue)),
    button(deepest ? 'Count again' : 'Find the deepest', countGroups, {'data-key': 'count'}));
  return card('Groups', tools,
    problem && banner('bad', problem.message),
    rows.length > 0 ? groupsTable(queue, rows) : h('p.faint', deepest ? 'No live message has a group.' : 'No group is paused.'));
}

const counted = n => n === undefined ? h('span.faint', '–') : figure(n);

const groupsTable = (queue, rows) => table([
  {title: 'Group', class: 'clip', cell: ({group}) => button(group, () => setParams({group, cursor: ''}), {class: 'link', title: group})},
  {title: h('span.unseen', 'State'), cell: ({paused}) => paused && badge('Paused', 'warn')},
  {title: 'Messages', class: 'number', cell: row => counted(row.messages)},
  {title: 'In flight', class: 'number', cell: row => counted(row.in_flight)},
  can('admin') && {title: h('span.unseen', 'Actions'), class: 'row-actions', cell: row => actions(queue, row)},
], rows, row => row.group);

function actions(queue, {group, paused}) {
  const offer = (verb, action, attributes) => button(verb, action, {'aria-label': `${verb} the group ${group}`, ...attributes});
  return [
    offer(paused ? 'Resume' : 'Pause', () => attempt(() => setPaused(queue, group, !paused)), {'data-key': 'toggle'}),
    offer('Purge', () => deleteSelected(queue, {group}), {class: 'danger'}),
  ];
}

async function setPaused({name}, group, paused) {
  await change('POST', path`queues/${name}/groups/${paused ? 'pause' : 'resume'}`, {group});
  return paused ? `Paused the group ${group}. It takes sends and delivers nothing.` : `Resumed the group ${group}.`;
}

const askForGroup = queue => openForm({
  title: `Pause a group of ${queue.name}`,
  intro: 'Its messages wait until it is resumed. The other groups are delivered as before.',
  fields: [{name: 'group', label: 'Group', required: true, wide: true}],
  verb: 'Pause',
  run: ({group}) => setPaused(queue, group, true),
});
