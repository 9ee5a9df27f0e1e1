// The kinds of value that a form takes. Each has parse, which throws on bad text, and show, its inverse.

import {duration as showDuration, sizeUnits} from './format.js';

function refuse(text, wanted) {
  throw new Error(`"${text}" is not ${wanted}.`);
}

const timeUnits = [
  [/^(ms|millisecond)s?$/, 0.001], [/^(s|secs?|seconds?)$/, 1], [/^(m|mins?|minutes?)$/, 60],
  [/^(h|hrs?|hours?)$/, 3600], [/^(d|days?)$/, 86400], [/^(w|weeks?)$/, 604800],
];

export const duration = {
  parse(text) {
    if (/^\d*\.?\d+$/.test(text)) return Number(text);
    if (/\d\s*M(?![A-Za-z])/.test(text)) throw new Error(`in "${text}", M could be minutes or months. Write m for minutes, or d for days.`);
    let seconds = 0;
    const rest = text.toLowerCase().replace(/(\d*\.?\d+)\s*([a-z]+)[\s,]*/g, (term, number, unit) => {
      const size = timeUnits.find(([names]) => names.test(unit))?.[1];
      seconds += number * size;
      return size ? '' : term;
    });
    return rest ? refuse(text, 'a length of time, such as 30s, 5m or 1d 12h') : seconds;
  },
  show: seconds => Number.isInteger(seconds) ? showDuration(seconds, 4) : `${seconds}s`,
};

export const size = {
  parse(text) {
    const [, number, prefix, binary] = /^(\d*\.?\d+)\s*(?:([kmgtp])(i?))?b?$/i.exec(text) ?? refuse(text, 'a size, such as 512KiB or 10GB');
    return Math.round(number * (binary ? 1024 : 1000) ** (prefix ? 'kmgtp'.indexOf(prefix.toLowerCase()) + 1 : 0));
  },
  show(bytes) {
    const power = bytes ? sizeUnits.findLastIndex((_, i) => bytes % 1024 ** i === 0) : 0;
    return `${bytes / 1024 ** power} ${sizeUnits[power]}`;
  },
};

export const number = {
  parse: text => /^\d*\.?\d+$/.test(text) ? Number(text) : refuse(text, 'a number'),
  show: String,
};

export const integer = {
  parse: text => /^(\d+|\d{1,3}(,\d{3})+)$/.test(text) ? Number(text.replaceAll(',', '')) : refuse(text, 'a whole number'),
  show: String,
};

export const text = {parse: String, show: String};

/** A time is typed in UTC, though the browser's control knows no zone. */
export const time = {
  parse: text => new Date(`${text}Z`).toJSON() ?? refuse(text, 'a time'),
  show: at => new Date(at).toJSON()?.slice(0, 19) ?? '',
  attributes: {type: 'datetime-local', step: 1},
};

const quoted = String.raw`"(?:[^"\\\p{Cc}]|\\["\\/bfnrt]|\\u[\da-fA-F]{4})*"`;
const isQuoted = new RegExp(`^${quoted}$`, 'u');
const pairLine = new RegExp(String.raw`^\s*(${quoted}\s*|[^=]+)=(.*)$`, 'su');

const unquote = part => isQuoted.test(part) ? JSON.parse(part) : part;
const quoteIf = (awkward, part) => awkward.test(part) ? JSON.stringify(part).replace(/\p{Cc}/gu, escapeControl) : part;
const escapeControl = control => `\\u${control.charCodeAt(0).toString(16).padStart(4, '0')}`;

/** pairs are lines of name=value. Either part may be a JSON string, and is shown as one if it would not otherwise be read back. */
export const pairs = {
  hint: 'Quote a name or a value as in JSON if it needs it: "a=b"="two\\nlines".',
  parse(text) {
    const lines = text.split('\n').filter(line => line.trim());
    const entries = lines.map(line => (pairLine.exec(line) ?? refuse(line, 'name=value')).slice(1).map(part => unquote(part.trim())));
    const repeated = entries.find(([name], i) => entries.findIndex(([other]) => other === name) < i);
    if (repeated) throw new Error(`"${repeated[0]}" is given twice.`);
    return Object.fromEntries(entries);
  },
  show: object => Object.entries(object).sort(([a], [b]) => a < b ? -1 : 1)
    .map(([name, value]) => `${quoteIf(/^[\s"]|\s$|[=\p{Cc}]|^$/u, name)}=${quoteIf(/^\s|\s$|^".*"$|\p{Cc}/su, value)}`).join('\n'),
};

/** A policy is a subscription's filter. The server checks what the object says. */
export const policy = {
  parse(text) {
    try {
      return JSON.parse(text || '{}');
    } catch (error) {
      throw new Error(`this is not JSON. ${error.message}`);
    }
  },
  show: object => Object.keys(object).length ? JSON.stringify(object) : '',
};
