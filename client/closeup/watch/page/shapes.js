// Lets a user click a zone or a line onto a camera's picture, and gives its TOML.

import { element, snippet } from "./dom.js";

// A click this near the picture's edge, as a share of it, lands on the edge.
const SNAP = 0.015;
const HINTS = {
  zone: "Click the zone's corners, along its border.",
  line: "Click the line's two ends. In is to the right of the way from the first to the second.",
};

export function svg(tag, attributes = {}, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export function shape(kind, points, className) {
  return svg(kind === "zone" ? "polygon" : "polyline", { points: points.join(" "), class: className });
}

/** JSON's escapes are TOML's too, but TOML also needs one for DEL. */
function tomlKey(name) {
  return /^[\w-]+$/.test(name) ? name : JSON.stringify(name).replaceAll("\x7f", "\\u007f");
}

function toml(kind, name, points) {
  const numbers = kind === "zone" ? points.map((each) => `[${each.join(", ")}]`) : points.flat();
  return `${kind}s.${tomlKey(name)} = [${numbers.join(", ")}]`;
}

export class ShapeEditor {
  #kind;
  #points = [];
  #isDrawing = false;
  #camera;
  #overlay;
  #draft = svg("g");
  #name = element("input", { ariaLabel: "Name", oninput: () => this.#render() });
  #undo = element("button", { onclick: () => this.#render(this.#points.slice(0, -1)) }, "Undo");
  #done = element("button", { onclick: () => this.#close() }, "Close");
  #result = element("div");

  constructor(camera, overlay) {
    [this.#camera, this.#overlay] = [camera, overlay];
    overlay.append(this.#draft);
    overlay.addEventListener("click", (event) => this.#add(event));
    const starter = (kind) => element("button", { onclick: () => this.#begin(kind, kind, [], true) }, `Draw a ${kind}`);
    const tools = [starter("zone"), starter("line"), this.#name, this.#undo, this.#done];
    this.panel = element("div", {}, element("div", { className: "tools" }, ...tools), this.#result);
    this.#render();
  }

  /** Shows the TOML of a zone or a line that the camera has. */
  choose(kind, { name, points }) {
    if (!this.#isDrawing) this.#begin(kind, name, points, false);
  }

  #close() {
    this.#begin(undefined, "", [], false);
    this.panel.querySelector("button").focus();
  }

  #begin(kind, name, points, isDrawing) {
    [this.#kind, this.#name.value, this.#isDrawing] = [kind, name, isDrawing];
    this.#overlay.closest(".camera").classList.toggle("drawing", isDrawing);
    this.#render(points);
  }

  #add({ clientX, clientY }) {
    const size = this.#overlay.viewBox.baseVal;
    if (!this.#isDrawing || !size?.width) return;
    const { left, top, width, height } = this.#overlay.getBoundingClientRect();
    const pixel = (share, side) => Math.round(side * (share < SNAP ? 0 : share > 1 - SNAP ? 1 : share));
    const point = [pixel((clientX - left) / width, size.width), pixel((clientY - top) / height, size.height)];
    const isComplete = this.#kind === "line" && this.#points.length === 2;
    // A double click is one point.
    if (String(point) !== String(this.#points.at(-1))) this.#render([...(isComplete ? [] : this.#points), point]);
  }

  #render(points = this.#points) {
    const kind = this.#kind;
    this.#points = points;
    this.#name.hidden = this.#done.hidden = !kind;
    this.#undo.hidden = !this.#isDrawing;
    const r = (this.#overlay.viewBox.baseVal?.width ?? 0) / 150;
    const corners = points.map(([cx, cy]) => svg("circle", { cx, cy, r, class: "draft" }));
    this.#draft.replaceChildren(shape(kind, points, "draft"), ...corners);
    if (points.length >= (kind === "zone" ? 3 : 2)) {
      const text = toml(kind, this.#name.value.trim() || kind, points);
      this.#result.replaceChildren(snippet(`TOML for [cameras.${tomlKey(this.#camera)}]`, text));
    } else {
      this.#result.replaceChildren(kind ? element("p", { className: "snippet quiet" }, HINTS[kind]) : "");
    }
  }
}
