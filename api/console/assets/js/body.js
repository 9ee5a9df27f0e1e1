// A message's body as text, as indented JSON or in hex, and as a file.

import {download, h, update} from './dom.js';
import {count, plural} from './format.js';
import {button} from './widgets.js';

const previewLength = 200;
const hexAtMost = 64 * 1024;
const hexWidth = 16;
const indentAtMost = 32; // deeper nesting would make the text grow with the square of its size

// Control characters other than tabs and line ends have no glyph.
const unprintable = /[^\P{Cc}\t\n\r]/gu;

const bytesOf = ({body, body_base64: base64}) => body === undefined
  ? Uint8Array.from(atob(base64), character => character.charCodeAt(0))
  : new TextEncoder().encode(body);

const isText = ({body}) => body !== undefined && body.search(unprintable) < 0;

/** hasBody is false for a damaged message. */
export const hasBody = message => (message.body ?? message.body_base64) !== undefined;

export const bodySize = ({body, body_base64: base64}) => body === undefined ? atob(base64).length : new Blob([body]).size;

const hex = (n, digits = 2) => n.toString(16).padStart(digits, '0');
const hexPairs = data => Array.from(data, byte => hex(byte)).join(' ');

/** bodyPreview is one line of a body. It starts just before the text that was searched for, and marks it. */
export function bodyPreview(message, sought) {
  if (!hasBody(message)) return h('span.faint', 'Unreadable');
  if (!isText(message)) return [h('span.faint', 'Hex '), h('code', hexPairs(bytesOf(message).subarray(0, previewLength / 4)))];
  const {body} = message;
  const at = sought ? body.indexOf(sought) : -1;
  if (at < 0) return h('code', body.slice(0, previewLength));
  const start = Math.max(0, at - 12);
  return h('code', start > 0 && '…', body.slice(start, at), h('mark', sought), body.slice(at + sought.length).slice(0, previewLength));
}

function hexDump(data) {
  const lines = [];
  for (let offset = 0; offset < Math.min(data.length, hexAtMost); offset += hexWidth) {
    const row = data.subarray(offset, offset + hexWidth);
    const letters = String.fromCharCode(...row).replace(/[^ -~]/g, '.');
    lines.push(`${hex(offset, 4)}  ${hexPairs(row).padEnd(3 * hexWidth)} ${letters}`);
  }
  if (data.length > hexAtMost) lines.push(`Download the body to see the other ${count(data.length - hexAtMost)} bytes.`);
  return lines.join('\n');
}

function isJSON(text) {
  try {
    return JSON.parse(text) instanceof Object;
  } catch {
    return false;
  }
}

// indented changes only white space. Parsing and printing would round large numbers and drop repeated names.
function indented(json) {
  let depth = 0;
  const newLine = step => `\n${'  '.repeat(Math.min(depth += step, indentAtMost))}`;
  return json.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:\s]/g, token => {
    if (token.length > 1) return token;
    if ('{['.includes(token)) return token + newLine(1);
    if ('}]'.includes(token)) return newLine(-1) + token;
    if (token === ',') return token + newLine(0);
    return token === ':' ? ': ' : '';
  });
}

/** bodyViewer offers the views that suit a body, and opens on the most readable. */
export function bodyViewer(message) {
  const data = bytesOf(message);
  const json = isJSON(message.body);
  const views = Object.entries({
    Text: () => (message.body ?? new TextDecoder().decode(data)).replace(unprintable, character => `\\x${hex(character.charCodeAt(0))}`),
    JSON: json && (() => indented(message.body)),
    Hex: () => hexDump(data),
  }).filter(([, view]) => view);
  const [extension, first] = json ? ['json', 'JSON'] : isText(message) ? ['txt', 'Text'] : ['bin', 'Hex'];

  const draw = chosen => h('section.viewer',
    h('header',
      h('h3', `Body: ${plural(data.length, 'byte')}`),
      views.map(([name]) => button(name, () => update(viewer, draw(name)), {class: 'quiet', 'aria-pressed': String(name === chosen)})),
      button('Download', () => download(`${message.id}.${extension}`, data), {class: 'quiet'})),
    h('pre.body', {tabindex: 0, class: chosen === 'Hex' && 'hex'}, views.find(([name]) => name === chosen)[1]()));
  const viewer = draw(first);
  return viewer;
}
