// The fields of a message to send, at once or on a schedule.

import {duration, integer, pairs, time} from './values.js';

/** messageFields leaves out what the target refuses. A target whose settings are unknown gets every field. */
export const messageFields = ({kind, fifo}) => [
  {name: 'body', label: 'Body', lines: 7, verbatim: true},
  {name: 'group', label: 'Group', hint: `The unit of order in a FIFO ${kind}.`},
  {name: 'dedup_id', label: 'Deduplication id'},
  {name: 'delay_seconds', label: 'Delay', kind: duration, placeholder: `The ${kind}'s`},
  {name: 'deliver_at', label: 'Or deliver at (UTC)', kind: time},
  {name: 'ttl_seconds', label: 'Time to live', kind: duration, placeholder: 'No limit'},
  !fifo && {name: 'priority', label: 'Priority', kind: integer, placeholder: '0', hint: 'From 0 to 9. The highest goes first.'},
  {name: 'attributes', label: 'Attributes', kind: pairs, lines: 2, placeholder: 'name=value, one to a line'},
].filter(Boolean);
