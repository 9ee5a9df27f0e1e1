// Calls to the native API.

import {syncClock} from './clock.js';
import {paced} from './pacing.js';
import {queryString, route} from './route.js';
import {session} from './session.js';

const readTimeout = 20_000;

const silences = {
  read: 'The server did not answer.',
  download: 'The download broke off. Nothing was saved.',
  change: 'The server did not answer. The change may or may not have been made.',
};

/** A Problem is a failed call. Its status is 0 if no answer came, retryAfter is in seconds, and quota says which one refused it. */
export class Problem extends Error {
  constructor(status, code, detail, retryAfter, quota) {
    super(detail);
    Object.assign(this, {status, code, retryAfter, quota});
  }
}

/** path`queues/${name}` keeps each value within one segment. */
export const path = (parts, ...values) => String.raw({raw: parts}, ...values.map(segment));

function segment(value) {
  // A browser resolves these, however they are escaped.
  if (/^\.{0,2}$/.test(value)) throw new Problem(400, 'invalid_request', `"${value}" is neither a name nor an id.`);
  return encodeURIComponent(value);
}

// Naming a tenant would narrow the list of tenants to that one.
const aboutAllTenants = ['whoami', 'tenants'];

// purpose is 'read', 'download' or 'change'. Only a read has a time limit.
function call(method, address, body, {token = session.token, purpose = 'read', ...extraHeaders} = {}) {
  const {tenant} = route().params;
  const headers = {'Content-Type': 'application/json', ...extraHeaders};
  if (token) headers.Authorization = `Bearer ${token}`;
  if (tenant && !aboutAllTenants.includes(address)) headers['Tierq-Tenant'] ??= tenant;
  return paced(() => exchange(method, address, body, headers, purpose));
}

async function exchange(method, address, body, headers, purpose) {
  let response, text;
  try {
    response = await fetch(`../v1/${address}`, {
      method, headers, body: body && JSON.stringify(body), cache: 'no-store',
      signal: purpose === 'read' ? AbortSignal.timeout(readTimeout) : null,
    });
    if (purpose === 'download' && response.ok) return await response.blob();
    text = await response.text();
  } catch {
    throw new Problem(0, 'unreachable', silences[purpose]);
  }
  syncClock(response.headers.get('Date'));
  const reply = response.headers.get('Content-Type')?.includes('json') && text ? JSON.parse(text) : null;
  if (response.ok) return reply;
  const detail = reply?.detail ?? `The server answered ${response.status}.`;
  throw new Problem(response.status, reply?.code, detail, Number(response.headers.get('Retry-After')) || 1, reply?.quota);
}

/** whoami describes a token's owner. */
export const whoami = token => call('GET', 'whoami', undefined, {token});

export const get = (address, params = {}) => call('GET', address + queryString(params));

/** getFile is get for a reply that is to be saved. It returns a Blob. */
export const getFile = (address, params) => call('GET', address + queryString(params), undefined, {purpose: 'download'});

/** query makes a read whose request is a body. */
export const query = (address, body) => call('POST', address, body);

const recent = new Map();

/** getRecent is get for what is costly or slow to change: it reuses a reply for some seconds, or until version changes. */
export async function getRecent(seconds, address, params = {}, version = '') {
  const key = `${queryString(params)} ${version}`;
  const held = recent.get(address);
  if (held?.key === key && performance.now() - held.at < seconds * 1000) return held.reply;
  // Kept while still pending, so that a reply from before a change cannot outlive forget.
  const entry = {key, at: performance.now(), reply: get(address, params)};
  recent.set(address, entry);
  try {
    return await entry.reply;
  } catch (problem) {
    entry.at = -Infinity;
    throw problem;
  }
}

/** orIfUnavailable gives a catch handler, so that one unserved shard of a cluster does not take a whole page away. */
export const orIfUnavailable = fallback => problem => {
  if (problem.code === 'unavailable' && session.identity.cluster) return fallback;
  throw problem;
};

/** forget drops what getRecent holds. */
export const forget = () => recent.clear();

/** change makes a call that is not a read. */
export const change = (method, address, body, headers) => call(method, address, body, {...headers, purpose: 'change'}).finally(forget);
