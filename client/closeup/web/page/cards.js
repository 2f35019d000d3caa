// A card for each object: its crop, its classes as bars, and its parts.

import { counted, element } from "./dom.js";
import { colourOf, NO_ANSWER, PART_COLOUR, partTitle } from "./scene.js";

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

function crop(box, bitmap, result) {
  const [across, down] = [bitmap.width / result.width, bitmap.height / result.height];
  const [x1, y1, x2, y2] = box.map((each, n) => each * (n % 2 ? down : across));
  const scale = CROP_SIDE / Math.max(x2 - x1, y2 - y1, 1);
  const [width, height] = [x2 - x1, y2 - y1].map((side) => Math.max(Math.round(side * scale), 1));
  const canvas = element("canvas", { width, height, ariaHidden: "true" });
  const context = canvas.getContext("2d");
  context.imageSmoothingQuality = "high";
  context.drawImage(bitmap, x1, y1, x2 - x1, y2 - y1, 0, 0, width, height);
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
      bitmap ? crop(found.box, bitmap, result) : element("span"),
      element("div", {}, top, ...answers(found)),
      element("ul", { className: "cards" }, ...parts),
    );
    cards.set(found, made);
    return made;
  }

  list.replaceChildren(...objects.map((each) => card(each, each.label, colourOf(each.class_id))));
  return cards;
}
