// The tenant's topics.

import {h} from '../dom.js';
import {count, rate} from '../format.js';
import {listCard, loadList} from '../list.js';
import {storageColumns} from '../queues.js';
import {can} from '../session.js';
import {create} from '../settings.js';
import {forgottenBanner, subscriptionName} from '../subscriptions.js';
import {badge, button, figure, heading, queueBadges, topicName} from '../widgets.js';

const topicList = {
  noun: 'topic',
  columns: sortable => [
    {...sortable('Topic', 'name'), cell: topic => [topicName(topic.name), queueBadges(topic), topic.drop_rate > 0 && badge('Dropping', 'warn')]},
    {title: 'Subscriptions', class: 'number', cell: topic => count(topic.subscriptions)},
    {...sortable('Unfinished', 'ready'), class: 'number', cell: topic => figure(topic.ready)},
    {title: 'Furthest behind', class: 'minor', cell: ({holder}) => holder ? subscriptionName(holder) : h('span.faint', '–')},
    {...sortable('Published', 'send_rate'), class: 'number minor', cell: topic => figure(topic.send_rate, rate)},
    ...storageColumns(sortable),
  ],
  advice: () => ['Press New topic, or point an SNS client at ', h('code', new URL('..', location).href), '.'],
};

export async function topicsPage(params) {
  const {topics = [], matched, forgotten = []} = await loadList(topicList, params, {list: 'topics'});
  return [
    heading('Topics', 'Each stores a message once, for all of its subscriptions',
      can('admin') && button('New topic', () => create({kind: 'topic'}), {class: 'primary'})),
    forgotten.map(forgottenBanner),
    listCard(topicList, params, topics, matched),
  ];
}
