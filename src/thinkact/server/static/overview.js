// The open asks and the latest runs, kept fresh for the side bar and the inbox.

import { get, server } from "./api.js";

const POLL_MS = 5000;

class Overview extends EventTarget {
  approvals = [];
  runs = [];
  #asked = 0;
  #shown = 0;
  #timer;

  async refresh() {
    const number = ++this.#asked;
    const [{ approvals }, { runs }] = await Promise.all([get("approvals"), get("runs?limit=30")]);
    if (number < this.#shown) return;
    [this.approvals, this.runs, this.#shown] = [approvals, runs, number];
    this.dispatchEvent(new Event("change"));
  }

  /** Refreshes soon, and then now and again. A failure waits for the next time. */
  poll(delay = 50) {
    this.pause();
    this.#timer = setTimeout(() => {
      this.poll(POLL_MS);
      if (!document.hidden) this.refresh().catch(() => {});
    }, delay);
  }

  pause() {
    clearTimeout(this.#timer);
  }
}

export const overview = new Overview();
server.addEventListener("changed", () => overview.poll());
server.addEventListener("unauthorized", () => overview.pause());
