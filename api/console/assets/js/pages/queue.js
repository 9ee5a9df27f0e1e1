// One queue or subscription: its figures, its messages, and all that can be done to it.

import {move, pauseButton, purge, remove, send} from '../actions.js';
import {get, path} from '../api.js';
import {archiveCard, loadDays} from '../archive.js';
import {browserCard, loadMessages} from '../browser.js';
import {missingBanner} from '../deadletters.js';
import {h} from '../dom.js';
import {filterOf} from '../filter.js';
import {count} from '../format.js';
import {groupsCard, loadGroups} from '../groups.js';
import {latestJobs, latestJobsCard, loadJobsIfAvailable} from '../jobs.js';
import {placementCard} from '../placement.js';
import {priorityCard} from '../priorities.js';
import {loadSchedules, schedulesCard} from '../schedules.js';
import {redrive, replay} from '../selection.js';
import {can} from '../session.js';
import {edit, settingsCard} from '../settings.js';
import {forgottenBanner, subscriptionCard} from '../subscriptions.js';
import {flowRow, loadPoints, messagesChart, tierRow} from '../trends.js';
import {button, damageBanner, heading, queueBadges, queueName, tiles, topicName} from '../widgets.js';

const namesakesFetched = 100;

export async function queuePage(params, name) {
  const target = {kind: 'queue', name};
  const [stored, allJobs] = await Promise.all([get(path`queues/${name}`), loadJobsIfAvailable()]);
  const jobs = latestJobs(allJobs, {...stored, ...target});
  const [namesakes, points, days, page, groups, schedules] = await Promise.all([
    get('overview', {search: name, sort: 'name', order: 'asc', limit: namesakesFetched}),
    loadPoints({queue: name}), loadDays({queue: name}, stored.stats), can('read') && loadMessages({...stored, ...target}, params, jobs),
    can('read') && loadGroups(target, params, jobs), !stored.topic && loadSchedules(target),
  ]);
  const listed = namesakes.queues.find(other => other.name === name);
  const queue = {...listed, ...stored, ...target, is_dead_letter: listed?.is_dead_letter || page.messages?.some(message => message.origin)};
  const figures = {send_rate: 0, ack_rate: 0, ...points.at(-1), ...listed, ...queue.stats};
  return [
    heading([name, queueBadges(queue)], summary(queue), actions(queue, params)),
    damageBanner(figures),
    missingBanner(queue),
    queue.subscription?.forgotten && forgottenBanner(queue),
    tiles(figures),
    latestJobsCard(jobs),
    queue.topic ? h('div.row', subscriptionCard(queue), messagesChart(points)) : tierRow(figures, points),
    page && browserCard(queue, params, page),
    h('div.row', can('read') && groupsCard(queue, groups), priorityCard(queue.stats)),
    schedulesCard(queue, schedules),
    flowRow(points),
    queue.placement && placementCard(queue.placement),
    h('div.row', !queue.topic && archiveCard(days, figures, queue), settingsCard(queue)),
  ];
}

function summary({stats: {totals, dead_letter_missing: missing}, dead_letter: deadLetter, topic}) {
  return [
    topic && ['A subscription of the topic ', topicName(topic), '. '],
    `So far ${count(totals.sent)} sent, ${count(totals.acknowledged)} acknowledged, ${count(totals.expired)} expired`,
    ` and ${count(totals.dead_lettered)} dead-lettered`,
    deadLetter && !missing && [' to ', queueName(deadLetter.queue)],
  ];
}

function actions(queue, params) {
  const {topic} = queue;
  return [
    can('send') && !topic && button('Send', () => send(queue), {class: 'primary'}),
    can('admin') && [
      queue.is_dead_letter && button('Redrive', () => redrive(queue, filterOf(params))),
      pauseButton(queue),
      !topic && button('Move', () => move(queue)),
      button('Replay', () => replay(queue, filterOf(params))),
      button('Edit', () => edit(queue)),
      button('Purge', () => purge(queue), {class: 'danger'}),
      button('Delete', () => remove(queue), {class: 'danger'}),
    ],
  ];
}
