// With --index: the search box, "Find similar" on each object, and the dialog with the matches.

import { call } from "./api.js";
import { counted, element } from "./dom.js";

const [FIRST, MOST] = [30, 960];

let cascade = null;
/** The search on show: its title, its query or body, and how many matches it asks for. */
let search = null;
let request = null;

const title = element("h2", { id: "matches-title", tabIndex: -1 });
const status = element("p", { id: "matches-status", className: "quiet", role: "status" });
const classes = element("select", { ariaLabel: "Only this class", onchange: () => run({ ...search, top: FIRST }) });
const list = element("ul", { id: "matches", className: "matches" });
const more = element("button", { onclick: () => run({ ...search, top: 2 * search.top }, true) }, "Show more");
const dialog = element(
  "dialog",
  { className: "found", onclose: () => request?.abort() },
  element(
    "div",
    { className: "dialog-top" },
    title,
    classes,
    element("button", { className: "plain", onclick: () => dialog.close() }, "Close"),
  ),
  status,
  list,
  element("div", { className: "actions" }, more),
);
dialog.setAttribute("aria-labelledby", title.id);

const words = element("input", { type: "search", ariaLabel: "Search the index", required: true });
const form = element(
  "form",
  { className: "search", role: "search" },
  words,
  element("button", {}, "Search"),
);
form.onsubmit = (event) => {
  event.preventDefault();
  begin(words.value, { query: { text: words.value } });
};

/** Shows the search box once the server's description names an index. */
export function showSearch(described) {
  const [before, index] = [cascade?.index, described?.index];
  cascade = described;
  if (JSON.stringify(before) === JSON.stringify(index)) return;
  if (!index) return form.remove();
  document.querySelector("main").before(form);
  document.body.append(dialog);
  for (const control of form.elements) control.disabled = !index.reads_text;
  words.placeholder = index.reads_text
    ? "Search the index, as in: a red pickup"
    : "This index is searched by picture. Add a photo, and choose Find similar.";
  const labels = [...new Set(index.labels)].sort();
  classes.replaceChildren(new Option("All classes", ""), ...labels.map((each) => new Option(each, each)));
  classes.hidden = !labels.length;
}

/** A button for an object of a photo, or null if it has no features that fit the index. */
export function similarButton(found, result) {
  if (!cascade?.index || result.build !== cascade.build) return null;
  const { network } = cascade.index;
  const name = Object.keys(found.features ?? {}).find((x) => cascade.classifiers[x].network === network);
  if (!name) return null;
  const body = () => JSON.stringify({ network, features: found.features[name] });
  return button(() => begin(`Like this ${found.label || "photo"}`, { body: body() }));
}

const button = (onclick) => element("button", { className: "similar", onclick }, "Find similar");

function begin(heading, what) {
  title.textContent = title.title = heading;
  if (!dialog.open) {
    classes.value = "";
    dialog.showModal();
  }
  title.focus();
  run({ ...what, top: FIRST });
}

async function run(next, isMore = false) {
  request?.abort();
  const { signal } = (request = new AbortController());
  const { query = {}, body, top } = (search = next);
  const parameters = new URLSearchParams({ ...query, top, ...(classes.value && { classes: classes.value }) });
  const shown = isMore ? list.children.length : 0;
  if (!isMore) list.replaceChildren();
  more.hidden = !isMore;
  status.textContent = "Searching…";
  try {
    const options = { method: body ? "POST" : "GET", body, signal };
    const { matches } = await call(`search?${parameters}`, options, "json");
    if (signal.aborted) return;
    list.replaceChildren(...matches.map(tile));
    status.textContent = matches.length
      ? `${counted(matches.length, "match", "matches")}, best first`
      : "The index has no such objects.";
    more.hidden = matches.length < top || top >= MOST;
    if (isMore) (list.children[shown]?.querySelector("button") ?? title).focus();
  } catch (error) {
    if (!signal.aborted) status.textContent = error.message;
  }
}

function tile(match) {
  const best = Object.values(match.classifications ?? {}).map((ranked) => ranked[0]?.label);
  const name = [match.label, ...best].filter(Boolean).join(", ");
  const place = match.time === undefined ? match.file : `${match.file} at ${match.time.toFixed(1)} s`;
  const like = () => begin(`Like ${match.label ? `the ${match.label} in ` : ""}${place}`, { query: { like: match.id } });
  return element(
    "li",
    {},
    picture(match.thumbnail),
    element("h3", { title: name }, element("span", {}, name), element("span", { className: "number" }, match.similarity.toFixed(2))),
    element("p", { className: "quiet" }, place),
    button(like),
  );
}

function picture(base64) {
  if (!base64) return element("div", { className: "thumbnail" });
  const bytes = Uint8Array.from(atob(base64), (each) => each.charCodeAt(0));
  const src = URL.createObjectURL(new Blob([bytes], { type: "image/jpeg" }));
  const release = () => URL.revokeObjectURL(src);
  return element("img", { className: "thumbnail", alt: "", src, onload: release, onerror: release });
}
