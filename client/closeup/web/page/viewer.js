// The current photo and its cards. Pointing at an object in one lights it up in the other.

import { showCards } from "./cards.js";
import { byId } from "./dom.js";
import { decode } from "./photo.js";
import { Scene } from "./scene.js";

// A small photo is enlarged this far, or to a size that leaves room for labels.
const [MOST_ZOOM, LEAST_SIDE] = [2, 360];

const isSame = (some, others) => some.length === others.length && some.every((x, n) => x === others[n]);

export class Viewer {
  #stage = byId("stage");
  #canvas = byId("canvas");
  #list = byId("cards");
  #picture = null;
  #decoded = null;
  #bitmap = null;
  #result = null;
  #objects = [];
  #scene = null;
  #cards = new Map();
  #active = null;

  constructor() {
    new ResizeObserver(() => this.#draw()).observe(this.#stage);
    const underPointer = ({ offsetX, offsetY }) => {
      const scale = this.#canvas.width / this.#canvas.clientWidth;
      return this.#scene?.objectAt(offsetX * scale, offsetY * scale) ?? null;
    };
    const ofCard = ({ target }) =>
      [...this.#cards].find(([, card]) => card === target.closest(".card"))?.[0] ?? null;
    const onCanvas = (event) => this.#light(underPointer(event), true);
    const onCard = (event) => this.#light(ofCard(event));
    const onLeaving = () => this.#light(null);
    // A finger moves to scroll, and leaves when it is lifted. Only its taps count.
    const unlessTouch = (act) => (event) => event.pointerType === "touch" || act(event);
    for (const [place, onPointing] of [[this.#canvas, onCanvas], [this.#list, onCard]]) {
      place.addEventListener("click", onPointing);
      place.addEventListener("pointermove", unlessTouch(onPointing));
      place.addEventListener("pointerleave", unlessTouch(onLeaving));
    }
    this.#list.addEventListener("focusin", onCard);
    this.#list.addEventListener("focusin", ({ target }) => this.#setTabStop(target.closest(".card")));
    this.#list.addEventListener("focusout", onLeaving);
    this.#list.addEventListener("keydown", (event) => this.#moveFocus(event));
  }

  /** Whether the picture is still being decoded. */
  get isBusy() {
    return Boolean(this.#picture) && this.#picture !== this.#decoded;
  }

  /** Resolves when the picture is on the screen. Only this one photo is held as pixels. */
  async show(picture, result, objects) {
    const isNew = picture !== this.#picture;
    if (!isNew && result === this.#result && isSame(objects, this.#objects)) return;
    [this.#picture, this.#result, this.#objects] = [picture, result, objects];
    if (isNew) {
      this.#bitmap?.close();
      this.#bitmap = this.#decoded = null;
      this.#stage.classList.toggle("blank", !picture);
    }
    this.#refresh();
    if (!isNew || !picture) return;
    const bitmap = await decode(picture);
    if (picture !== this.#picture) return bitmap?.close();
    [this.#bitmap, this.#decoded] = [bitmap, picture];
    this.#stage.classList.toggle("blank", !bitmap);
    this.#refresh();
  }

  #refresh() {
    const focused = document.activeElement.closest("#cards .card");
    const place = [...this.#list.querySelectorAll(".card")].indexOf(focused);
    this.#active = null;
    this.#cards = showCards(this.#list, this.#objects, this.#bitmap, this.#result);
    this.#draw();
    const cards = [...this.#list.querySelectorAll(".card")];
    this.#setTabStop(cards[0]);
    if (focused) (cards[place] ?? cards.at(-1))?.focus({ preventScroll: true });
  }

  // The cards are one stop for Tab, or a crowd would put the buttons after them out of reach.
  #setTabStop(card) {
    for (const each of this.#cards.values()) each.tabIndex = each === card ? 0 : -1;
  }

  #moveFocus(event) {
    const cards = [...this.#list.querySelectorAll(".card")];
    const at = cards.indexOf(event.target);
    const next = cards[{ ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: cards.length - 1 }[event.key]];
    if (at < 0 || !next) return;
    event.preventDefault();
    next.focus();
  }

  #draw() {
    this.#scene = null;
    this.#canvas.hidden = !this.#bitmap;
    const { clientWidth, clientHeight } = this.#stage;
    if (!this.#bitmap || !clientWidth || !clientHeight) return;
    const { width, height } = this.#bitmap;
    const most = Math.max(MOST_ZOOM, LEAST_SIDE / Math.max(width, height));
    const scale = Math.min(clientWidth / width, clientHeight / height, most);
    for (const [name, side] of Object.entries({ width, height })) {
      this.#canvas[name] = Math.max(Math.round(side * scale * devicePixelRatio), 1);
      this.#canvas.style[name] = `${this.#canvas[name] / devicePixelRatio}px`;
    }
    this.#scene = new Scene(this.#canvas, this.#bitmap, this.#result, this.#objects, devicePixelRatio);
    this.#scene.paint(this.#active);
  }

  #light(found, revealsCard = false) {
    if (found === this.#active) return;
    this.#cards.get(this.#active)?.classList.remove("active");
    this.#active = found;
    this.#cards.get(found)?.classList.add("active");
    if (revealsCard) this.#cards.get(found)?.scrollIntoView({ block: "nearest" });
    this.#scene?.paint(found);
  }
}
