// The filter that selects messages, to list them or to act on them.

import {sentence} from './format.js';
import {time} from './values.js';

/** stateTones has the tone of the badge of each state of a message. */
export const stateTones = {ready: 'good', in_flight: 'busy', delayed: 'warn', acknowledged: 'plain', damaged: 'bad'};

export const filterOf = ({contains, attribute, from, to, group, state}) => ({contains, attribute, from, to, group, state});

export const isNarrowed = filter => Object.values(filterOf(filter)).some(Boolean);

export const filterFields = ({contains, attribute, from, to, group, state}) => [
  {name: 'contains', label: 'Body contains', value: contains, placeholder: 'Exact text'},
  {name: 'attribute', label: 'Attribute', value: attribute, placeholder: 'name:value'},
  {name: 'from', label: 'Sent from (UTC)', kind: time, value: from},
  {name: 'to', label: 'Sent before (UTC)', kind: time, value: to},
  {name: 'group', label: 'Group', value: group, placeholder: 'Any'},
  {name: 'state', label: 'State', value: state, options: [['', 'Any'], ...Object.keys(stateTones).map(name => [name, sentence(name)])]},
];
