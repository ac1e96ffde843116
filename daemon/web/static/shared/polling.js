// Asks again and again, and knows when what it last got is out of date.

import { redraw } from "./state.js";

const EVERY_MS = 2000;
const LATE_MS = 2500; // with the pause before it, a hung daemon shows within 5 s

export class Poll {
  failure = null;
  late = false;
  #round = 0;
  #timer;

  /** After a slow answer, it rests for `rest` times as long, which leaves the daemon to its feeds. */
  constructor(load, show, rest = 0) {
    Object.assign(this, { load, show, rest });
  }

  /** An answer that is still on its way is dropped. */
  async now() {
    const [round, began] = [++this.#round, performance.now()];
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      this.late = true;
      redraw();
    }, LATE_MS);
    const [found, failure] = await this.load().then((found) => [found, null], (error) => [null, error]);
    if (round !== this.#round) return;
    clearTimeout(this.#timer);
    Object.assign(this, { failure, late: false });
    const pause = Math.max(EVERY_MS, failure || this.#wasLate(began) ? 0 : this.rest * (performance.now() - began));
    this.#timer = setTimeout(() => document.hidden || this.now(), pause);
    this.show(found, failure);
    redraw();
  }

  #wasLate(began) {
    return performance.now() - began > LATE_MS;
  }
}
