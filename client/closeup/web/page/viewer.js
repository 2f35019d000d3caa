// The current photo and its cards. Pointing at an object in one lights it up in the other.

import { showCards } from "./cards.js";
import { byId, element } from "./dom.js";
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
    this.#list.addEventListener("focusout", onLeaving);
  }

  get hasPicture() {
    return Boolean(this.#bitmap);
  }

  /** Resolves when the picture is on the screen. Only this one photo is held as pixels. */
  async show(picture, result, objects) {
    const isNew = picture !== this.#picture;
    if (!isNew && result === this.#result && isSame(objects, this.#objects)) return;
    [this.#picture, this.#result, this.#objects] = [picture, result, objects];
    if (isNew) {
      this.#bitmap?.close();
      this.#bitmap = null;
      this.#stage.classList.toggle("blank", !picture);
    }
    this.#refresh();
    if (!isNew || !picture) return;
    const bitmap = await decode(picture);
    if (picture !== this.#picture) return bitmap?.close();
    this.#bitmap = bitmap;
    this.#stage.classList.toggle("blank", !bitmap);
    this.#refresh();
  }

  /** A JPEG at the picture's own size. */
  drawn() {
    const { width, height } = this.#bitmap;
    const canvas = element("canvas", { width, height });
    const unit = Math.max(1, Math.min(Math.max(width, height) / 750, Math.min(width, height) / 100));
    new Scene(canvas, this.#bitmap, this.#result, this.#objects, unit).paint();
    return new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.92));
  }

  #refresh() {
    this.#active = null;
    this.#cards = showCards(this.#list, this.#objects, this.#bitmap, this.#result);
    this.#draw();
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
