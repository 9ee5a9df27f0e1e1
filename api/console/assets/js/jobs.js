// Jobs, with their progress.

import {change, get, orIfUnavailable, path} from './api.js';
import {ask, attempt} from './dialog.js';
import {h} from './dom.js';
import {count, instant, rate, sentence} from './format.js';
import {can} from './session.js';
import {badge, button, card, table, targetName} from './widgets.js';

const tones = {running: 'busy', done: 'good', failed: 'bad', cancelled: 'plain'};

export const loadJobs = async () => (await get('jobs')).jobs;

const latestShown = 3;

const sourceOf = job => ({kind: job.topic ? 'topic' : 'queue', name: job.queue});

export const loadJobsIfAvailable = () => can('read') ? loadJobs().catch(orIfUnavailable([])) : [];

/** latestJobs picks the running jobs that read or fill a target, and the last few that did. */
export function latestJobs(jobs, {kind, name}) {
  const reads = job => sourceOf(job).kind === kind && job.queue === name && !job.queue_deleted;
  const fills = job => kind === 'queue' && job.into === name && !job.into_deleted;
  return jobs.filter(job => reads(job) || fills(job)).filter((job, i) => i < latestShown || job.state === 'running');
}

const nameOf = (target, deleted) => deleted ? h('span.name', {title: target.name}, `${target.name} (deleted)`) : targetName(target);

const queuesOf = job => [
  nameOf(sourceOf(job), job.queue_deleted),
  job.topic && badge('Topic'),
  job.into && [' → ', nameOf({kind: 'queue', name: job.into}, job.into_deleted)],
];

export const latestJobsCard = jobs => jobs.length > 0 && card('Latest jobs', null, jobsTable(jobs));

export const jobsTable = jobs => table([
  {title: 'Job', cell: job => h('span', {title: job.id}, sentence(job.kind))},
  {title: 'Queue', cell: queuesOf},
  {title: 'State', cell: job => job.waiting ? badge('Waiting', 'warn') : badge(sentence(job.state), tones[job.state])},
  {title: 'Progress', cell: progress},
  {title: 'Limit', class: 'number minor', cell: job => job.rate ? rate(job.rate) : h('span.faint', 'None')},
  {title: 'Started (UTC)', class: 'minor', cell: job => instant(job.started_at)},
  {title: h('span.unseen', 'Outcome'), class: 'outcome-cell', cell: outcome},
], jobs, job => job.id);

// A job that fails only because it left messages has their description as its error.
const outcome = job => [
  [...new Set([job.error, job.left?.detail, job.waiting].filter(Boolean))].map(text => h('div', text)),
  shortfall(job),
  cancelButton(job),
];

function shortfall({state, done, total, left}) {
  const missed = total - done - (left?.count ?? 0);
  return state === 'done' && missed > 0 && h('div.faint', `The other ${count(missed)} had gone or changed before the job reached them.`);
}

const progress = ({done, total}) => [
  h('progress', {value: done, max: total || 1, 'aria-label': 'Progress'}),
  `${count(done)} of ${count(total)}`,
];

const cancelButton = job => job.state === 'running' && job.kind !== 'erase' && can('admin') && button('Cancel job', async () => {
  if (!await ask(`Cancel this ${job.kind}?`, 'What it has done stays done, and it cannot be resumed.', 'Stop it')) return;
  attempt(async () => {
    await change('DELETE', path`jobs/${job.id}`);
    const {state, done, total} = await get(path`jobs/${job.id}`);
    const reached = `${count(done)} of ${count(total)}`;
    return state === 'cancelled' ? `Cancelled the ${job.kind} at ${reached}.` : `Nothing was cancelled: the ${job.kind} had already ended, at ${reached}.`;
  });
});
