// Figures as text. Times are in UTC, like the server's logs and the archive's dates.

import {now} from './clock.js';

const whole = new Intl.NumberFormat('en', {maximumFractionDigits: 0});
const short = new Intl.NumberFormat('en', {notation: 'compact', maximumSignificantDigits: 3});

export const count = n => whole.format(n);
export const compact = n => short.format(n);
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;
export const census = ({queues, topics}) => plural(queues, 'queue') + (topics ? ` and ${plural(topics, 'topic')}` : '');
export const someOf = (names, total) => names.join(', ') + (total > names.length ? ` and ${count(total - names.length)} more` : '');
export const rate = n => `${n < 100 ? Number(n.toFixed(n < 1 ? 2 : 1)) : count(n)}/s`;
export const sentence = text => text.charAt(0).toUpperCase() + text.slice(1).replaceAll('_', ' ');

export function percent(part, total) {
  const share = total ? 100 * part / total : 0;
  if (share > 0 && share < 1) return '<1%';
  return share > 99 && share < 100 ? '>99%' : `${Math.round(share)}%`;
}

export const sizeUnits = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];

export function bytes(n) {
  const power = Math.max(0, sizeUnits.findLastIndex((_, i) => n >= 1024 ** i));
  const scaled = n / 1024 ** power;
  return `${Number(scaled.toFixed(scaled < 100 ? 1 : 0))} ${sizeUnits[power]}`;
}

const timeUnits = [['d', 86400], ['h', 3600], ['m', 60], ['s', 1]];

/** duration gives a length of time in its two largest units, or in as many as asked. */
export function duration(seconds, units = 2) {
  if (seconds < 1) return seconds >= 0.001 ? `${Math.round(seconds * 1000)}ms` : '0s';
  const parts = timeUnits.map(([name, size], i) => [Math.floor(seconds % (timeUnits[i - 1]?.[1] ?? Infinity) / size), name]);
  return parts.slice(parts.findIndex(([n]) => n)).slice(0, units).filter(([n]) => n).map(part => part.join('')).join(' ');
}

export const instant = at => new Date(at).toISOString().slice(0, 19).replace('T', ' ');
export const exactInstant = at => new Date(at).toISOString().slice(0, -1).replace('T', ' ');
export const clock = at => instant(at).slice(11);

/** relative says how long ago, or how soon, by the server's clock. */
export function relative(at) {
  const seconds = Math.round((new Date(at) - now()) / 1000);
  if (seconds === 0) return 'just now';
  return seconds < 0 ? `${duration(-seconds)} ago` : `in ${duration(seconds)}`;
}
