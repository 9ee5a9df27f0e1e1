// One queue: its figures, its messages, and all that can be done to it.

import {move, pauseButton, purge, redrive, remove, replay, send} from '../actions.js';
import {get, orIfUnavailable, path} from '../api.js';
import {archiveCard, loadDays} from '../archive.js';
import {browserCard, loadMessages} from '../browser.js';
import {h} from '../dom.js';
import {filterOf} from '../filter.js';
import {count} from '../format.js';
import {jobsTable, loadJobs} from '../jobs.js';
import {placementCard} from '../placement.js';
import {can} from '../session.js';
import {edit, settingsCard} from '../settings.js';
import {total} from '../tiers.js';
import {flowRow, loadPoints, tierRow} from '../trends.js';
import {button, card, damageBanner, heading, queueBadges, queueName, tiles} from '../widgets.js';

const jobsShown = 3;
const namesakesFetched = 100;

export async function queuePage(params, name) {
  const [stored, allJobs] = await Promise.all([get(path`queues/${name}`), loadJobs().catch(orIfUnavailable([]))]);
  const jobs = allJobs.filter(job => job.queue === name || job.into === name).filter((job, i) => i < jobsShown || job.state === 'running');
  // The list of messages holds still, unless a job has ended or the queue has filled or emptied.
  const version = [...jobs.map(job => job.state), total(stored.stats, 'messages') > 0].join();
  const [namesakes, points, days, page] = await Promise.all([
    get('overview', {search: name, sort: 'name', order: 'asc', limit: namesakesFetched}),
    loadPoints({queue: name}), loadDays({queue: name}), loadMessages(name, params, version),
  ]);
  const listed = namesakes.queues.find(other => other.name === name);
  const queue = {...stored, is_dead_letter: listed?.is_dead_letter || page.messages?.some(message => message.origin)};
  const figures = {send_rate: 0, ack_rate: 0, ...points.at(-1), ...listed, ...queue.stats};
  return [
    heading([name, queueBadges(queue)], summary(queue), actions(queue, params)),
    damageBanner(figures),
    tiles(figures),
    jobs.length > 0 && card('Latest jobs', null, jobsTable(jobs)),
    tierRow(figures, points),
    browserCard(queue, params, page),
    flowRow(points),
    queue.placement && placementCard(queue.placement),
    h('div.row', archiveCard(days, name), settingsCard(queue)),
  ];
}

function summary({stats: {totals}, dead_letter: deadLetter}) {
  return [
    `So far ${count(totals.sent)} sent, ${count(totals.acknowledged)} acknowledged, ${count(totals.expired)} expired`,
    ` and ${count(totals.dead_lettered)} dead-lettered`,
    deadLetter && [' to ', queueName(deadLetter.queue)],
  ];
}

function actions(queue, params) {
  const {name} = queue;
  return [
    can('send') && button('Send', () => send(name), {class: 'primary'}),
    can('admin') && [
      queue.is_dead_letter && button('Redrive', () => redrive(name)),
      pauseButton(queue),
      button('Move', () => move(name)),
      button('Replay', () => replay(name, filterOf(params))),
      button('Edit', () => edit(queue)),
      button('Purge', () => purge(name), {class: 'danger'}),
      button('Delete', () => remove(name), {class: 'danger'}),
    ],
  ];
}
