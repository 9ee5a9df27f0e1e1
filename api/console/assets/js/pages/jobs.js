// The tenant's jobs, the running ones first.

import {jobsTable, loadJobs} from '../jobs.js';
import {card, empty, heading} from '../widgets.js';

const endedShown = 100;

export async function jobsPage() {
  const {running = [], ended = []} = Object.groupBy(await loadJobs(), job => job.state === 'running' ? 'running' : 'ended');
  return [
    heading('Jobs', 'Redrives, replays, deletions, erasures and encryptions'),
    card('Running', null, running.length ? jobsTable(running) : empty('No job is running', "Start a redrive or a replay on a queue's page.")),
    ended.length > 0 && card('Ended', null, jobsTable(ended.slice(0, endedShown))),
  ];
}
