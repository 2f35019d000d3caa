// What the page knows, and the requests that keep it up to date. It touches no element.

import * as api from "./api.js";
import { Photo } from "./photo.js";
import { configuredRange, keepsOwnScores } from "./scores.js";

const AT_ONCE = 3;
const BARS = 3;
// A photo that keeps failing may be the cause, so after this it waits for a click.
const MOST_TRIES = 3;
const POLL_MS = { ready: 15_000, down: 1000 };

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
  #waiters = [];

  constructor(onChange) {
    this.#onChange = onChange;
  }

  get parameters() {
    const ranked = Object.values(this.cascade?.classifiers ?? {}).filter((each) => each.labels);
    return {
      ...(!keepsOwnScores(this.cascade, this.minScore) && { min_score: this.minScore }),
      ...(this.classes.size && { classes: [...this.classes].sort() }),
      ...(ranked.length && { top_k: Math.max(BARS, ...ranked.map((each) => each.top_k)) }),
    };
  }

  /** The score below which the page itself leaves objects out of the answer, or null. */
  get scoreFilter() {
    const isRaised = this.minScore > configuredRange(this.cascade)[0];
    return isRaised && keepsOwnScores(this.cascade, this.minScore) ? this.minScore : null;
  }

  /** Whether a request for this photo is in flight, or is still to be sent. */
  isPending(photo) {
    // Other parameters won't mend a file that was refused.
    if (photo.error?.status < 500 && !photo.overview && photo.asked) return false;
    if (photo.error?.isUnavailable && photo.failures < MOST_TRIES) return true;
    return Boolean(photo.request) || photo.asked !== JSON.stringify(this.parameters);
  }

  hasFailed(photo) {
    return Boolean(photo.error) && !photo.overview && !this.isPending(photo);
  }

  /** The result to show. Until the chosen classes have their own, it is the one with all. */
  resultOf(photo) {
    const fits = JSON.stringify(photo.classes) === JSON.stringify(this.parameters.classes);
    return (fits && photo.result) || photo.overview;
  }

  /** The objects of all classes. A higher score applies before the server has answered again. */
  scored(photo, result = photo.overview) {
    return result?.objects.filter((each) => each.score >= (this.minScore ?? 0)) ?? [];
  }

  shown(photo) {
    const isChosen = (each) => !this.classes.size || this.classes.has(each.label);
    return this.scored(photo, this.resultOf(photo)).filter(isChosen);
  }

  /** Resolves to the document of what is shown, or to null, once no answer is on its way. */
  async settled(photo) {
    while (this.photos.includes(photo) && this.isPending(photo) && !(this.outage && photo.overview)) {
      await new Promise((resolve) => this.#waiters.push(resolve));
    }
    return photo.overview && { ...this.resultOf(photo), objects: this.shown(photo) };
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
    this.#advance();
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
        for (const photo of this.photos) photo.forget();
      }
      const hasNewLimit = cascade.file_mib !== this.cascade?.file_mib;
      Object.assign(this, { cascade, outage: null });
      for (const photo of this.photos) {
        if (photo.error?.code === "file_too_large" && hasNewLimit) photo.asked = null;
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
    for (const resolve of this.#waiters.splice(0)) resolve();
    this.#onChange();
  }

  async #send(photo) {
    await photo.ask(this.parameters, this.cascade.file_mib, this.#onChange);
    if (photo.asked && photo.error?.isUnavailable) {
      this.outage = photo.error;
      this.#pollIn(POLL_MS.down);
    }
    this.#advance();
  }
}
