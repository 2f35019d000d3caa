// What the page knows, and the requests that keep it up to date. It touches no element.

import * as api from "./api.js";
import { Photo } from "./photo.js";

const AT_ONCE = 3;
const BARS = 3;
// A photo that keeps failing may be the cause, so after this it waits for a click.
const MOST_TRIES = 3;
const POLL_MS = { ready: 15_000, down: 2000 };

export class Session {
  photos = [];
  current = null;
  cascade = null;
  /** Why the server can't be reached, or null. */
  outage = null;
  /** Null leaves it as configured. */
  minScore = null;
  /** The labels to show. Empty is all. */
  classes = new Set();
  #onChange;
  #pollTimer;
  #sliderTimer = null;

  constructor(onChange) {
    this.#onChange = onChange;
  }

  get parameters() {
    const ranked = Object.values(this.cascade?.classifiers ?? {}).filter((each) => each.labels);
    return {
      ...(this.minScore !== null && { min_score: this.minScore }),
      ...(ranked.length && { top_k: Math.max(BARS, ...ranked.map((each) => each.top_k)) }),
    };
  }

  /** Whether a request for this photo is in flight, or is still to be sent. */
  isPending(photo) {
    return Boolean(photo.request) || photo.asked !== JSON.stringify(this.parameters);
  }

  /** A higher score applies at once, before the server has answered again. */
  scored(photo) {
    return photo.result?.objects.filter((each) => each.score >= (this.minScore ?? 0)) ?? [];
  }

  shown(photo) {
    return this.scored(photo).filter((each) => !this.classes.size || this.classes.has(each.label));
  }

  add(files) {
    const added = files.map((file) => new Photo(file));
    this.photos.push(...added);
    this.select(added[0]);
  }

  select(photo) {
    this.current = photo;
    this.#advance();
  }

  remove(photo) {
    const index = this.photos.indexOf(photo);
    photo.request?.abort();
    this.photos.splice(index, 1);
    if (!this.photos.length) this.classes.clear();
    this.select(this.photos[index] ?? this.photos.at(-1) ?? null);
  }

  toggle(label) {
    if (!this.classes.delete(label)) this.classes.add(label);
    this.#onChange();
  }

  /** The photos are sent again once the slider rests. */
  setMinScore(score) {
    this.minScore = score;
    for (const photo of this.photos) photo.request?.abort();
    clearTimeout(this.#sliderTimer);
    this.#sliderTimer = setTimeout(() => {
      this.#sliderTimer = null;
      this.#advance();
    }, 250);
    this.#onChange();
  }

  retry(photo) {
    Object.assign(photo, { asked: null, error: null, failures: 0 });
    this.#onChange();
    this.poll();
  }

  async poll() {
    try {
      const cascade = await api.describe();
      if (this.cascade && cascade.build !== this.cascade.build) {
        this.classes.clear();
        for (const photo of this.photos) photo.asked = null;
      }
      Object.assign(this, { cascade, outage: null });
      for (const photo of this.photos) {
        if (photo.error?.isUnavailable && photo.failures < MOST_TRIES) photo.asked = null;
      }
    } catch (error) {
      this.outage = error;
    }
    this.#pollIn(this.outage ? POLL_MS.down : POLL_MS.ready);
    this.#advance();
  }

  #pollIn(milliseconds) {
    clearTimeout(this.#pollTimer);
    this.#pollTimer = setTimeout(() => this.poll(), milliseconds);
  }

  #advance() {
    if (this.cascade && !this.outage && this.#sliderTimer === null) {
      const free = AT_ONCE - this.photos.filter((photo) => photo.request).length;
      const inOrder = new Set([this.current, ...this.photos].filter(Boolean));
      const waiting = [...inOrder].filter((photo) => !photo.request && this.isPending(photo));
      for (const photo of waiting.slice(0, free)) this.#send(photo);
    }
    this.#onChange();
  }

  async #send(photo) {
    await photo.ask(this.parameters);
    if (photo.asked && photo.error?.isUnavailable) {
      this.outage = photo.error;
      this.#pollIn(POLL_MS.down);
    }
    this.#advance();
  }
}
