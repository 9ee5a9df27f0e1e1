// The charts that a queue, a topic, a tenant and the server all have.

import {getRecent} from './api.js';
import {byteUnits, chart, inSpan} from './chart.js';
import {h} from './dom.js';
import {bytes, compact, count, duration, rate, sentence} from './format.js';
import {tierCard, tiers} from './tiers.js';

export const loadPoints = async params => inSpan((await getRecent(9, 'series', params)).points);

const byTier = measure => tiers.map(tier => ({tier, label: sentence(tier), value: point => point.tiers[tier][measure]}));

const lines = fields => Object.entries(fields).map(([label, name]) => ({label, value: point => point[name]}));

export const messagesChart = points => chart({title: 'Messages by tier', points, series: byTier('messages'), format: count, tick: compact});

export const tierRow = (figures, points) => h('div.row', {'data-key': 'tiers'},
  tierCard(figures),
  messagesChart(points),
  chart({title: 'Bytes by tier', points, series: byTier('bytes'), format: bytes, units: byteUnits}));

const queueLines = {rates: {Sent: 'send_rate', Acknowledged: 'ack_rate'}, depths: {Ready: 'ready', 'In flight': 'in_flight', Delayed: 'delayed'}};

/** flowRow can be told which fields to draw, by their labels. */
export const flowRow = (points, {rates, depths} = queueLines) => h('div.row', {'data-key': 'flow'},
  chart({title: 'Rates', points, series: lines(rates), format: rate, tick: compact}),
  chart({title: 'Depth', points, series: lines(depths), format: count, tick: compact}),
  chart({title: 'Oldest ready message', points, series: lines({Age: 'oldest_ready_seconds'}), format: duration, units: [1, 60, 3600, 86400]}));
