// One topic: its figures, its subscriptions, its messages, and all that can be done to it.

import {move, remove, send} from '../actions.js';
import {get, path} from '../api.js';
import {archiveCard, loadDays} from '../archive.js';
import {browserCard, loadMessages} from '../browser.js';
import {h} from '../dom.js';
import {filterOf} from '../filter.js';
import {count, rate} from '../format.js';
import {latestJobs, latestJobsCard, loadJobsIfAvailable} from '../jobs.js';
import {listCard, loadList} from '../list.js';
import {placementCard} from '../placement.js';
import {loadSchedules, schedulesCard} from '../schedules.js';
import {replay} from '../selection.js';
import {can} from '../session.js';
import {create, edit, settingsCard} from '../settings.js';
import {holderBanner, subscriptionList} from '../subscriptions.js';
import {flowRow, loadPoints, tierRow} from '../trends.js';
import {badge, banner, button, damageBanner, heading, queueBadges, tileRow} from '../widgets.js';

const lines = {rates: {Published: 'send_rate', Acknowledged: 'ack_rate'}, depths: {Unfinished: 'ready', 'In history': 'history'}};

export async function topicPage(params, name) {
  const target = {kind: 'topic', name};
  const [stored, allJobs] = await Promise.all([get(path`topics/${name}`), loadJobsIfAvailable()]);
  const topic = {...stored, ...target};
  const jobs = latestJobs(allJobs, topic);
  const [overview, points, days, page, schedules] = await Promise.all([
    loadList(subscriptionList, params, {topic: name}), loadPoints({topic: name}), loadDays({topic: name}, stored.stats),
    can('read') && loadMessages(topic, params, jobs), loadSchedules(target),
  ]);
  const figures = {send_rate: 0, ack_rate: 0, ...overview.topics?.[0], ...topic.stats};
  return [
    heading([name, badge('Topic'), queueBadges({...figures, ...topic})], `So far ${count(figures.published)} published`, actions(topic, params)),
    damageBanner(figures),
    figures.drop_rate > 0 && banner('warn', 'Messages are being dropped: no subscription takes them, and the topic keeps no history.'),
    figures.holder && holderBanner(figures.holder),
    tiles(figures),
    listCard(subscriptionList, params, overview.queues, overview.matched),
    latestJobsCard(jobs),
    tierRow(figures, points),
    page && browserCard(topic, params, page),
    schedulesCard(topic, schedules),
    flowRow(points, lines),
    topic.placement && placementCard(topic.placement),
    h('div.row', archiveCard(days, figures, topic), settingsCard(topic)),
  ];
}

const tiles = figures => tileRow({
  Subscriptions: count(figures.subscription_count),
  Unfinished: count(figures.unfinished),
  'In history': count(figures.history),
  Dropped: h('span', {class: figures.dropped > 0 && 'late'}, count(figures.dropped)),
  Published: rate(figures.send_rate),
  Acknowledged: rate(figures.ack_rate),
});

const actions = (topic, params) => [
  can('send') && button('Publish', () => send(topic), {class: 'primary'}),
  can('admin') && [
    button('Subscribe', () => create({kind: 'queue', topic: topic.name, fifo: topic.fifo})),
    button('Move', () => move(topic)),
    button('Replay', () => replay(topic, filterOf(params))),
    button('Edit', () => edit(topic)),
    button('Delete', () => remove(topic), {class: 'danger'}),
  ],
];
