// Room for labels, by the rules of the SDK's _label_places.py: a label hides no small object, no
// point and no other label.

const SMALL_LINES = 4;
const SPARE_SHARE = 0.15;
const GAPS = [0, 1.25, 2.5];
const [SIDE_COST, GAP_COST] = [0.004, 0.08];
const [TOP_SHARE, TOP_COST] = [0.4, 4];

export const area = ([x1, y1, x2, y2]) => (x2 - x1) * (y2 - y1);
export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

const overlap = (a, b) =>
  Math.max(Math.min(a[2], b[2]) - Math.max(a[0], b[0]), 0) *
  Math.max(Math.min(a[3], b[3]) - Math.max(a[1], b[1]), 0);

export class Room {
  #taken = [];

  constructor(width, height, boxes, lineHeight) {
    Object.assign(this, { width, height, lineHeight });
    this.obstacles = boxes.map((box) => {
      const [x1, y1, x2, y2] = box;
      const isLarge = Math.min(x2 - x1, y2 - y1) >= SMALL_LINES * lineHeight;
      const share = area(box) > 0.7 * width * height ? Infinity : isLarge * SPARE_SHARE;
      const top = [x1, y1, x2, y1 + TOP_SHARE * (y2 - y1)];
      return { box, top, area: Math.max(area(box), 1), spare: share * area(box) };
    });
  }

  /** The best free place for a label of `box`, or null. */
  take(box, width, height) {
    if (width > this.width || height > this.height) return null;
    let best = { place: null, cost: Infinity };
    for (const { place, cost: usual } of this.#candidates(box, width, height)) {
      if (usual >= best.cost || this.#taken.some((each) => overlap(each, place))) continue;
      const cost = usual + this.#harm(place);
      if (cost < best.cost) best = { place, cost };
    }
    if (best.place) {
      for (const each of this.obstacles) each.spare -= overlap(each.box, best.place);
      this.#taken.push(best.place);
    }
    return best.place;
  }

  #harm(place) {
    let harm = 0;
    for (const each of this.obstacles) {
      const hidden = overlap(each.box, place);
      if (hidden > each.spare) return Infinity;
      if (hidden) harm += (hidden + TOP_COST * overlap(each.top, place)) / each.area;
    }
    return harm;
  }

  *#candidates([x1, y1, x2, y2], width, height) {
    const [left, right, top, bottom] = [x1, x2 - width, y1, y2 - height];
    for (const lines of GAPS) {
      const gap = lines * this.lineHeight;
      const [above, below, before, after] = [y1 - height - gap, y2 + gap, x1 - width - gap, x2 + gap];
      const ring = [
        ...[[left, above], [right, above], [left, below], [right, below]],
        ...[[after, top], [before, top], [after, bottom], [before, bottom]],
        ...(lines
          ? [[after, above], [before, above], [after, below], [before, below]]
          : [[left, top], [right, top], [left, bottom], [right, bottom]]),
      ];
      for (const [side, corner] of ring.entries()) {
        const x = clamp(corner[0], 0, this.width - width);
        const y = clamp(corner[1], 0, this.height - height);
        yield { place: [x, y, x + width, y + height], cost: side * SIDE_COST + lines * GAP_COST };
      }
    }
  }
}
