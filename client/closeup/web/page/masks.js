// An object's mask, from COCO's compressed run-length encoding to a path on a canvas.

/** The places at which runs end, counted down each column of the photo from the left. */
function runEnds(counts) {
  const [lengths, ends] = [[], []];
  let [value, scale] = [0, 1];
  for (let place = 0; place < counts.length; place++) {
    // A character holds five bits of a number, and a sixth that says that more follow.
    const code = counts.charCodeAt(place) - 48;
    value += (code & 31) * scale;
    scale *= 32;
    if (code & 32) continue;
    if (code & 16) value -= scale;
    // From the fourth on, each is stored as its difference from the one before the last.
    lengths.push(lengths.length > 2 ? value + lengths.at(-2) : value);
    ends.push((ends.at(-1) ?? 0) + lengths.at(-1));
    [value, scale] = [0, 1];
  }
  return ends;
}

/** A strip for each run in each column of the canvas, so a large photo costs no more. */
export function maskPath({ size: [rows, columns], counts }, width, height) {
  const [ends, path, down] = [runEnds(counts), new Path2D(), height / rows];
  let first = 1;
  for (let x = 0; x < width; x++) {
    const top = Math.floor(((x + 0.5) * columns) / width) * rows;
    while (ends[first] <= top) first += 2;
    for (let run = first; run < ends.length && ends[run - 1] < top + rows; run += 2) {
      const [start, stop] = [Math.max(ends[run - 1] - top, 0), Math.min(ends[run] - top, rows)];
      path.rect(x, start * down, 1, (stop - start) * down);
    }
  }
  return path;
}
