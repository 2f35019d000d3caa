// A card for each object: its crop, its classes as bars, and its parts.

import { counted, element } from "./dom.js";
import { colourOf, NO_ANSWER, PART_COLOUR, partTitle } from "./scene.js";
import { similarButton } from "./search.js";

const CROP_SIDE = 176;

export function dot(colour) {
  const made = element("i", { className: "dot" });
  made.style.setProperty("--colour", colour);
  return made;
}

const score = (value) => element("span", { className: "number" }, value.toFixed(2));
const remark = (text) => element("p", { className: "quiet" }, text);
const answer = (name, ...content) =>
  element("div", { className: "answer" }, element("h4", {}, name), ...content);

/** An object's middle, size and slope. A rotated box's crop lies level. */
function placeOf({ box: [x1, y1, x2, y2], points, angle }) {
  if (angle === undefined) return [[(x1 + x2) / 2, (y1 + y2) / 2], [x2 - x1, y2 - y1], 0];
  const [first, second, third] = points;
  const length = (from, to) => Math.hypot(to[0] - from[0], to[1] - from[1]);
  const sides = [length(first, second), length(second, third)].sort((a, b) => b - a);
  return [[(first[0] + third[0]) / 2, (first[1] + third[1]) / 2], sides, (angle * Math.PI) / 180];
}

function crop(found, bitmap, result) {
  const [[x, y], sides, slope] = placeOf(found);
  const scale = CROP_SIDE / Math.max(...sides, 1);
  const [width, height] = sides.map((side) => Math.max(Math.round(side * scale), 1));
  const canvas = element("canvas", { width, height, ariaHidden: "true" });
  const context = canvas.getContext("2d");
  context.imageSmoothingQuality = "high";
  context.translate(width / 2, height / 2);
  context.rotate(-slope);
  context.scale(scale, scale);
  // Only the part around the object, since smoothing a whole large photo for each card is slow.
  const [across, down] = [bitmap.width / result.width, bitmap.height / result.height];
  const [x1, y1, x2, y2] = found.box;
  const part = [x1 * across, y1 * down, (x2 - x1) * across, (y2 - y1) * down];
  context.drawImage(bitmap, ...part, x1 - x, y1 - y, x2 - x1, y2 - y1);
  return canvas;
}

function classRow(each) {
  // Text that was read has no class.
  const label = element("span", { className: each.class_id < 0 ? "text" : "" }, each.label);
  const bar = element("i", { className: "bar" });
  bar.style.setProperty("--share", `${100 * each.score}%`);
  return element("div", { className: "class" }, label, score(each.score), bar);
}

function answers({ classifications, features = {}, skipped = {}, parts = {} }) {
  return [
    ...Object.entries(classifications).map(([name, ranked]) =>
      answer(name, ...(ranked.length ? ranked.map(classRow) : [remark(NO_ANSWER)])),
    ),
    ...Object.entries(features).map(([name, x]) => answer(name, remark(counted(x.length, "feature")))),
    ...Object.entries(skipped).map(([name, why]) => answer(name, remark(why.replace("_", " ")))),
    ...Object.keys(parts)
      .filter((name) => !parts[name].length)
      .map((name) => answer(name, remark("not found"))),
  ];
}

/** Fills `list`, and returns the card of each object and part. `bitmap` may be null. */
export function showCards(list, objects, bitmap, result) {
  const cards = new Map();

  function card(found, title, colour) {
    const heading = element("h3", { title }, title || "The whole photo");
    const top = element("header", {}, dot(colour), heading, title && score(found.score));
    const parts = Object.entries(found.parts ?? {}).flatMap(([name, all]) =>
      all.map((part) => card(part, partTitle(name, part), PART_COLOUR)),
    );
    const made = element(
      "li",
      { className: "card" },
      bitmap ? crop(found, bitmap, result) : element("span"),
      element("div", {}, top, ...answers(found), similarButton(found, result)),
      element("ul", { className: "cards" }, ...parts),
    );
    cards.set(found, made);
    return made;
  }

  list.replaceChildren(...objects.map((each) => card(each, each.label, colourOf(each.class_id))));
  return cards;
}
