// Pictures of where messages live. A tier has the same colour, texture and place in all of them.

import {h, svg} from './dom.js';
import {bytes, count, percent, sentence} from './format.js';
import {card, table} from './widgets.js';

export const tiers = ['hot', 'warm', 'cold'];

const stores = {hot: 'Redis', warm: 'RocksDB', cold: 'gzip archive'};

/** measures has the format of each thing that a tier counts. */
export const measures = {messages: count, bytes};

// The least share of a bar that a tier in use gets, so that it cannot vanish beside a large one.
const sliver = 0.015;

export const total = (figures, measure) => tiers.reduce((sum, tier) => sum + figures.tiers[tier][measure], 0);

export const texture = tier => `url(#${tier})`;

export const swatch = tier => svg('svg.swatch', {'aria-hidden': 'true'}, svg('rect', {width: '100%', height: '100%', fill: texture(tier)}));

export const tierLabel = tier => h('span.tier', swatch(tier), sentence(tier));

/** tierBar divides a bar among the tiers, by messages or bytes. */
export function tierBar(figures, measure) {
  const all = total(figures, measure);
  const amount = tier => figures.tiers[tier][measure];
  const used = tiers.filter(amount).map(tier => ({tier, share: Math.max(sliver, amount(tier) / all)}));
  const scale = 100 / used.reduce((sum, {share}) => sum + share, 0);
  const label = `${sentence(measure)}: ${tiers.map(tier => `${tier} ${measures[measure](amount(tier))}`).join(', ')}`;
  let x = 0;
  return svg('svg.bar', {role: 'img', 'aria-label': label}, svg('title', label), used.map(({tier, share}) => {
    const part = svg('rect', {x: `${x}%`, width: `${share * scale}%`, height: '100%', fill: texture(tier)});
    x += share * scale;
    return part;
  }));
}

/** tierAmounts is a one-line legend of a tierBar. */
export const tierAmounts = (figures, measure) => h('ul.legend', tiers.map(tier =>
  h('li', tierLabel(tier), h('b', measures[measure](figures.tiers[tier][measure])))));

export function tierCard(figures) {
  const names = Object.keys(measures);
  const column = measure => ({
    title: sentence(measure),
    class: 'number',
    cell(tier) {
      const amount = figures.tiers[tier][measure];
      return [measures[measure](amount), h('small.share', percent(amount, total(figures, measure)))];
    },
  });
  return card('Tiers now', null,
    names.map(measure => h('div.measure',
      h('p', sentence(measure), h('b', measures[measure](total(figures, measure)))),
      tierBar(figures, measure))),
    table([{title: 'Tier', cell: tier => [tierLabel(tier), h('small.store', stores[tier])]}, ...names.map(column)], tiers, String));
}
