// Jobs, with their progress.

import {change, get, orIfUnavailable, path} from './api.js';
import {ask, attempt} from './dialog.js';
import {h} from './dom.js';
import {count, instant, rate, sentence} from './format.js';
import {can} from './session.js';
import {badge, button, card, queueName, table, targetName} from './widgets.js';

const tones = {running: 'busy', done: 'good', failed: 'bad', cancelled: 'plain'};

export const loadJobs = async () => (await get('jobs')).jobs;

const latestShown = 3;

const sourceOf = job => ({kind: job.topic ? 'topic' : 'queue', name: job.queue});

/** loadLatestJobs lists the running jobs that read or fill a target, and the last few that did. */
export async function loadLatestJobs({kind, name}) {
  const concerns = job => (sourceOf(job).kind === kind && job.queue === name) || (kind === 'queue' && job.into === name);
  return (await loadJobs().catch(orIfUnavailable([]))).filter(concerns).filter((job, i) => i < latestShown || job.state === 'running');
}

export const latestJobsCard = jobs => jobs.length > 0 && card('Latest jobs', null, jobsTable(jobs));

export const jobsTable = jobs => table([
  {title: 'Job', cell: job => h('span', {title: job.id}, sentence(job.kind))},
  {title: 'Queue', cell: job => [targetName(sourceOf(job)), job.topic && badge('Topic'), job.into && [' → ', queueName(job.into)]]},
  {title: 'State', cell: job => badge(sentence(job.state), tones[job.state])},
  {title: 'Progress', cell: progress},
  {title: 'Limit', class: 'number minor', cell: job => job.rate ? rate(job.rate) : h('span.faint', 'None')},
  {title: 'Started (UTC)', class: 'minor', cell: job => instant(job.started_at)},
  {title: h('span.unseen', 'Outcome'), class: 'outcome-cell', cell: outcome},
], jobs, job => job.id);

// A job that fails only because it left messages has their description as its error.
const outcome = job => [...new Set([job.error, job.left?.detail].filter(Boolean))].map(text => h('div', text)).concat(cancelButton(job));

const progress = ({done, total}) => [
  h('progress', {value: done, max: total || 1, 'aria-label': 'Progress'}),
  `${count(done)} of ${count(total)}`,
];

const cancelButton = job => job.state === 'running' && job.kind !== 'erase' && can('admin') && button('Cancel job', async () => {
  if (!await ask(`Cancel this ${job.kind}?`, 'What it has done stays done, and it cannot be resumed.', 'Stop it')) return;
  attempt(async () => {
    await change('DELETE', path`jobs/${job.id}`);
    return `The ${job.kind} is no longer running.`;
  });
});
