// Fills one page of messages. The server looks through only so many in a call, so a rare match takes many calls.

import {get, getRecent} from './api.js';
import {route} from './route.js';

const pageSize = 20;

let searches = 0;

/** A Search has the messages found so far, and a cursor while there are more to look through. */
class Search {
  id = ++searches;
  messages = [];
  ticked = new Set();
  running = false;
  onchange = () => {};
  #latestRun = 0; // only the latest may add what it finds

  constructor(address, query, first) {
    Object.assign(this, {address, query, first});
    this.#add(first);
    this.run();
  }

  get unfinished() {
    return Boolean(this.cursor) && this.messages.length < pageSize;
  }

  // A search stops once the user has left its page.
  get #inView() {
    return this.address === `${route().segments.slice(0, 2).join('/')}/messages`;
  }

  #add({messages = [], cursor, progress, problem}) {
    this.messages.push(...messages);
    Object.assign(this, problem ? {problem} : {cursor, progress});
  }

  /** run goes on from where the search last stopped or failed. */
  async run() {
    if (!this.unfinished) return;
    const thisRun = ++this.#latestRun;
    Object.assign(this, {running: true, problem: null});
    while (this.running) {
      this.onchange();
      const reply = await get(this.address, {...this.query, cursor: this.cursor, limit: pageSize - this.messages.length}).catch(asReply);
      if (thisRun !== this.#latestRun) return;
      this.#add(reply);
      this.running = this.unfinished && !this.problem && this.#inView;
    }
    this.onchange();
  }

  stop() {
    this.#latestRun++;
    this.running = false;
    this.onchange();
  }
}

const asReply = problem => ({problem});

let present;

/** search returns after the first call. It returns the same Search for as long as getRecent keeps that call's reply. */
export async function search(address, query, version) {
  const first = await getRecent(Infinity, address, {...query, limit: pageSize}, version).catch(asReply);
  if (present?.first !== first) {
    present?.stop();
    present = new Search(address, query, first);
  }
  return present;
}
