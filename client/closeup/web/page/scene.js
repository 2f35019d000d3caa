// A photo with its boxes, masks, points and labels, for the screen and for the downloaded picture.

import { maskPath } from "./masks.js";
import { area, clamp, Room } from "./places.js";

export const NO_ANSWER = "none of these";
export const PART_COLOUR = "#fff";

const LOWEST_POINT_SCORE = 0.5;
// Without its score beside it, a classifier's guess would read as a fact.
const LOWEST_SCORE_ALONE = 0.5;
const LETTERS_IN_A_ROW = 30;
const CROWD = 20;
const MASK_OPACITY = 0.43;

/** The SDK's colours. */
export function colourOf(classId) {
  return `hsl(${(0.14 + classId * 0.618034) * 360} 100% 72.5%)`;
}

export const partTitle = (name, part) => (part.label === name ? name : `${name}: ${part.label}`);

function shortened(text) {
  const letters = [...text];
  if (letters.length <= LETTERS_IN_A_ROW) return text;
  return `${letters.slice(0, LETTERS_IN_A_ROW - 1).join("")}…`;
}

/** Everything, and then only the most telling words. */
function captions(found, title) {
  const scored = (label, score) => `${shortened(label)} ${score.toFixed(2)}`;
  const answers = Object.entries(found.classifications);
  const rows = answers.map(([name, [best]]) => {
    if (best) return scored(best.label, best.score);
    return answers.length > 1 ? `${name}: ${NO_ANSWER}` : NO_ANSWER;
  });
  if (title) rows.unshift(scored(title, found.score));
  const standsAlone = (best) => best && (best.score >= LOWEST_SCORE_ALONE || !title);
  const names = [answers.map(([, [best]]) => best).find(standsAlone)?.label, title];
  return [rows, ...names.filter(Boolean).map((name) => [shortened(name)])].filter((x) => x.length);
}

const sized = ([x1, y1, x2, y2]) => [x1, y1, x2 - x1, y2 - y1];
const nearest = ([x1, y1, x2, y2], [x, y]) => [clamp(x, x1, x2), clamp(y, y1, y2)];

/** What sets the mark of a rotated box apart. Its label goes to its top corner. */
function rotated(corners, box) {
  const shape = new Path2D();
  for (const corner of corners) shape.lineTo(...corner);
  shape.closePath();
  const [top] = corners.toSorted(([x1, y1], [x2, y2]) => y1 - y2 || x1 - x2);
  return { shape, points: [], anchor: [...nearest(box, top), ...nearest(box, top)] };
}

export class Scene {
  /** `unit` is the canvas's pixels for one pixel of a screen. `result` may be null. */
  constructor(canvas, bitmap, result, objects, unit) {
    const { width, height } = canvas;
    Object.assign(this, { width, height, unit, context: canvas.getContext("2d") });
    this.backdrop = new OffscreenCanvas(width, height);
    const backdrop = this.backdrop.getContext("2d");
    backdrop.imageSmoothingQuality = "high";
    backdrop.drawImage(bitmap, 0, 0, width, height);

    const [line, textSize] = [Math.round(2 * unit), 12.5 * unit];
    const mark = (found, title, colour) => {
      const [across, down] = [width / result.width, height / result.height];
      const [x1, y1, x2, y2] = found.box.map((each, n) => Math.round(each * (n % 2 ? down : across)));
      const box = [
        ...[Math.max(x1 - line, 0), Math.max(y1 - line, 0)],
        ...[Math.min(x2 + line, width), Math.min(y2 + line, height)],
      ];
      const radius = clamp(Math.sqrt(area(box)) / 30, 1.5 * unit, 4 * unit);
      const points = (found.points ?? [])
        .filter(([, , score]) => score >= LOWEST_POINT_SCORE)
        .map(([x, y]) => [x * across, y * down]);
      const upright = { found, box, anchor: box, colour, points, radius, captions: captions(found, title) };
      return found.angle === undefined ? upright : { ...upright, ...rotated(points, box) };
    };
    const parts = objects.flatMap((each) => Object.entries(each.parts ?? {}));
    this.marks = [
      ...parts.flatMap(([name, all]) => all.map((x) => mark(x, partTitle(name, x), PART_COLOUR))),
      ...objects.map((each) => mark(each, each.label, colourOf(each.class_id))),
    ];
    backdrop.globalAlpha = MASK_OPACITY;
    for (const { found, colour } of this.marks.toReversed()) {
      backdrop.fillStyle = colour;
      if (found.mask) backdrop.fill(maskPath(found.mask, width, height));
    }
    Object.assign(this, { line, textSize, pitch: 1.25 * textSize, margin: 0.4 * textSize });
    this.context.font = `500 ${textSize}px ${getComputedStyle(document.body).fontFamily}`;
    this.#placeLabels();
  }

  /** The smallest object under a point of the canvas, or null. */
  objectAt(x, y) {
    const holds = ([x1, y1, x2, y2]) => x1 <= x && x <= x2 && y1 <= y && y <= y2;
    const under = this.marks.filter(({ box, shape }) =>
      shape ? this.context.isPointInPath(shape, x, y) : holds(box),
    );
    return under.sort((a, b) => area(a.box) - area(b.box))[0]?.found ?? null;
  }

  /** Everything but `active` is dimmed. */
  paint(active = null) {
    const { context } = this;
    const lit = this.marks.find((each) => each.found === active);
    context.drawImage(this.backdrop, 0, 0);
    for (const each of this.marks.toReversed()) this.#outline(each, each.label);
    for (const each of this.marks) if (each.label) this.#label(each.label, each.colour);
    if (!lit) return;
    const shade = new Path2D();
    shade.rect(0, 0, this.width, this.height);
    if (lit.shape) shade.addPath(lit.shape);
    else shade.rect(...sized(lit.box));
    context.fillStyle = "rgb(8 10 16 / 55%)";
    context.fill(shade, "evenodd");
    // In a crowd it may have had no label, or a short one.
    const alone = () => this.#labelFor(lit, lit.captions, this.#room([lit]));
    const label = lit.label?.rows === lit.captions[0] ? lit.label : alone();
    this.#outline(lit, label);
    if (label) this.#label(label, lit.colour);
  }

  #room(marks) {
    const dots = marks.flatMap(({ points, radius }) =>
      points.map(([x, y]) => [x - radius, y - radius, x + radius, y + radius]),
    );
    return new Room(this.width, this.height, [...marks.map((x) => x.box), ...dots], this.textSize);
  }

  #placeLabels() {
    const room = this.#room(this.marks);
    for (const mark of this.marks) {
      const isBrief = this.marks.length > CROWD && area(mark.box) < (5 * this.textSize) ** 2;
      mark.label = this.#labelFor(mark, mark.captions.slice(isBrief ? 1 : 0), room);
    }
  }

  #labelFor(mark, choices, room) {
    for (const rows of choices) {
      const widest = Math.max(...rows.map((row) => this.context.measureText(row).width));
      const size = [widest + 2 * this.margin, rows.length * this.pitch + this.margin];
      const place = room.take(mark.anchor, ...size.map(Math.ceil));
      if (place) return { rows, place };
    }
    return null;
  }

  #outline({ found, box, shape, anchor, colour, points, radius }, label) {
    const { context, line } = this;
    Object.assign(context, { strokeStyle: colour, fillStyle: colour, lineWidth: line });
    const [x, y, width, height] = sized(box);
    if (shape) context.stroke(shape);
    // An object without a label is the whole photo.
    else if (found.label) context.strokeRect(x + line / 2, y + line / 2, width - line, height - line);
    if (label) {
      const [x1, y1, x2, y2] = label.place;
      const end = nearest(anchor, [(x1 + x2) / 2, (y1 + y2) / 2]);
      context.beginPath();
      context.moveTo(...nearest(label.place, end));
      context.lineTo(...end);
      context.stroke();
    }
    Object.assign(context, { strokeStyle: "#000", lineWidth: radius / 4 });
    for (const point of points) {
      context.beginPath();
      context.arc(...point, radius, 0, 2 * Math.PI);
      context.fill();
      context.stroke();
    }
  }

  #label({ rows, place }, colour) {
    const { context, margin, pitch } = this;
    context.fillStyle = colour;
    context.fillRect(...sized(place));
    Object.assign(context, { fillStyle: "#10121a", textBaseline: "middle" });
    for (const [number, row] of rows.entries()) {
      context.fillText(row, place[0] + margin, place[1] + margin / 2 + (number + 0.55) * pitch);
    }
  }
}
