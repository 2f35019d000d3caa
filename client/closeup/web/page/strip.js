// The row of thumbnails. It is one stop for Tab, and the arrow keys move along it.

import { byId, counted, element } from "./dom.js";

export class Strip {
  #row = byId("strip");
  #buttons = new Map();
  #session;

  constructor(session) {
    this.#session = session;
    this.#row.addEventListener("keydown", (event) => {
      const { photos, current } = session;
      const at = photos.indexOf(current);
      const index = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: photos.length - 1 };
      const next = photos[index[event.key]];
      if (!next) return;
      event.preventDefault();
      session.select(next);
      this.#buttons.get(next).focus();
    });
  }

  show() {
    const { photos } = this.#session;
    const kept = new Set(photos);
    for (const [photo, button] of this.#buttons) {
      if (kept.has(photo)) continue;
      button.remove();
      this.#buttons.delete(photo);
    }
    this.#row.hidden = photos.length < 2;
    for (const photo of photos) this.#update(photo, this.#buttons.get(photo) ?? this.#add(photo));
  }

  #add(photo) {
    const onclick = () => this.#session.select(photo);
    const badge = element("span", { className: "number" });
    const button = element("button", { title: photo.file.name, onclick }, photo.thumbnail, badge);
    this.#buttons.set(photo, button);
    return this.#row.appendChild(button);
  }

  #update(photo, button) {
    const count = this.#session.shown(photo).length;
    const state = this.#session.isPending(photo) ? "working" : photo.error && !photo.overview ? "failed" : "done";
    const isCurrent = photo === this.#session.current;
    const becomesCurrent = isCurrent && button.ariaCurrent !== "true";
    button.dataset.state = state;
    button.lastChild.textContent = { working: "…", failed: "!", done: count }[state];
    button.ariaLabel = `${photo.file.name}: ${state === "done" ? counted(count, "object") : state}`;
    button.ariaCurrent = String(isCurrent);
    button.tabIndex = isCurrent ? 0 : -1;
    if (becomesCurrent) button.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
}
