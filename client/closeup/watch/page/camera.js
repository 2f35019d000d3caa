// One camera's card: its picture with the boxes, lines and zones, and its counts.

import { counted, element } from "./dom.js";
import { ShapeEditor, shape, svg } from "./shapes.js";

const TEXT_PIXELS = 13;

/** An error's code, such as video_unreadable, is for programs. */
export const withoutCode = (message) => message.replace(/(?<=^|^is down: )[a-z]+(_[a-z]+)+: /, "");

export class Camera {
  #index;
  #frames = 0;
  #layout;
  #size;
  #isVisible = true;
  #picture = element("img", { hidden: true });
  #status = element("p", { className: "pill" });
  #failure = element("p", { className: "banner", hidden: true });
  #counts = element("div", { className: "counts" });
  #shapes = svg("g");
  #boxes = svg("g");
  #overlay = svg("svg", { preserveAspectRatio: "none" }, this.#shapes, this.#boxes);
  #editor;

  constructor(name, index) {
    [this.name, this.#index] = [name, index];
    this.#picture.alt = `The latest frame of ${name}`;
    this.#editor = new ShapeEditor(name, this.#overlay);
    this.#editor.panel.hidden = true;
    const header = element("header", {}, element("h2", {}, name), this.#status);
    const picture = element("div", { className: "picture" }, this.#picture, this.#overlay);
    const parts = [header, this.#failure, picture, this.#counts, this.#editor.panel];
    this.card = element("section", { className: "camera", ariaLabel: name }, ...parts);
    // Each picture costs the cameras' process a few milliseconds.
    new IntersectionObserver((seen) => (this.#isVisible = seen.at(-1).isIntersecting)).observe(this.card);
    new ResizeObserver(() => this.#fitText()).observe(picture);
  }

  async show(state) {
    const dropped = state.dropped ? `, ${state.dropped.toLocaleString("en")} dropped` : "";
    this.#status.dataset.state = state.failure ? "down" : state.frames ? "ready" : "";
    this.#status.textContent = `${counted(state.tracks, "track")}, ${counted(state.frames, "frame")}${dropped}`;
    this.card.classList.toggle("stale", Boolean(state.failure));
    Object.assign(this.#failure, { hidden: !state.failure, textContent: withoutCode(state.failure ?? "") });
    if (state.frames && state.frames !== this.#frames && this.#isVisible) {
      this.#frames = state.frames;
      await this.#showFrame();
    }
    this.#showShapes(state);
  }

  async #showFrame() {
    const { size, jpeg, objects } = await (await fetch(`cameras/${this.#index}`)).json();
    URL.revokeObjectURL(this.#picture.src);
    const bytes = Uint8Array.from(atob(jpeg), (each) => each.charCodeAt(0));
    this.#picture.src = URL.createObjectURL(new Blob([bytes], { type: "image/jpeg" }));
    this.#size = size;
    this.#picture.hidden = this.#editor.panel.hidden = false;
    this.#overlay.setAttribute("viewBox", `0 0 ${size.join(" ")}`);
    this.card.style.setProperty("--ratio", size[0] / size[1]);
    const em = this.#fitText();
    this.#boxes.replaceChildren(
      ...objects.flatMap(({ track, label, box: [x, y, right, bottom] }) => [
        svg("rect", { x, y, width: right - x, height: bottom - y }),
        // Above the box, so that it hides no object. A small one gets only its number.
        svg("text", { x, y: Math.max(y, 1.3 * em), dy: "-.3em" }, `#${track} ${right - x > 3 * em ? label : ""}`),
      ]),
    );
  }

  /** Keeps the text at one size on the screen, and returns that in the frame's pixels. */
  #fitText() {
    const em = (TEXT_PIXELS * (this.#size?.[0] ?? 0)) / Math.max(this.#overlay.clientWidth, 200);
    this.#overlay.setAttribute("font-size", em);
    return em;
  }

  #showShapes({ lines, zones }) {
    const all = [...zones.map((each) => ["zone", each]), ...lines.map((each) => ["line", each])];
    // They are made only once, so that a click and the focus aren't lost.
    const layout = JSON.stringify([this.#size, all.map(([kind, each]) => [kind, each.name, each.points])]);
    if (layout !== this.#layout) {
      this.#layout = layout;
      const choosing = (kind, each) => ({ onclick: () => this.#editor.choose(kind, each) });
      this.#counts.replaceChildren(...all.map((pair) => element("button", choosing(...pair))));
      const drawn = this.#size ? all : [];
      this.#shapes.replaceChildren(
        ...drawn.map(([kind, each]) => Object.assign(shape(kind, each.points, kind), choosing(kind, each))),
        ...drawn.map((pair) => this.#caption(...pair)),
      );
    }
    all.forEach(([kind, each], index) => {
      const counts = kind === "zone" ? `${each.inside} inside, ${counted(each.visits, "visit")}` : `${each.in} in, ${each.out} out`;
      this.#counts.children[index].textContent = `${each.name}: ${counts}`;
    });
  }

  /** A zone's name is in its middle. A line's is near its start, with an arrow that points "in". */
  #caption(kind, { name, points }) {
    const middle = (axis) => points.reduce((sum, each) => sum + each[axis], 0) / points.length;
    const [[x1, y1], [x2, y2]] = points;
    const [x, y] = kind === "zone" ? [middle(0), middle(1)] : [x1 + (x2 - x1) / 5, y1 + (y2 - y1) / 5];
    const eighths = Math.round((4 * Math.atan2(y2 - y1, x2 - x1)) / Math.PI);
    const text = kind === "zone" ? name : `${name}, in ${[..."↓↙←↖↑↗→↘"].at(eighths)}`;
    return svg("text", { x, y, dy: "-.5em", "text-anchor": "middle", class: `of-${kind}` }, text);
  }
}
