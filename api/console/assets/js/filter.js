// The filter that browsing and replay share.

import {sentence} from './format.js';
import {time} from './values.js';

/** stateTones has the tone of the badge of each state of a message. */
export const stateTones = {ready: 'good', in_flight: 'busy', delayed: 'warn', acknowledged: 'plain', damaged: 'bad'};

export const filterOf = ({from, to, group, state}) => ({from, to, group, state});

export const filterFields = ({from, to, group, state}) => [
  {name: 'from', label: 'Sent from (UTC)', kind: time, value: from},
  {name: 'to', label: 'Sent before (UTC)', kind: time, value: to},
  {name: 'group', label: 'Group', value: group, placeholder: 'Any'},
  {name: 'state', label: 'State', value: state, options: [['', 'Any'], ...Object.keys(stateTones).map(name => [name, sentence(name)])]},
];
