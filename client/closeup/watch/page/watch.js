// Keeps the cameras and the events up to date.

import { Camera, withoutCode } from "./camera.js";
import { byId, counted, element, say } from "./dom.js";

const PAUSE_MS = 250;
const PATIENCE_MS = 10_000;
let cameras = [];

function eventRow(event) {
  const when = element("time", { dateTime: event.at }, new Date(event.at).toLocaleTimeString());
  const heading = element("p", { className: "quiet" }, when, ` · ${event.camera}`);
  const text = event.event.startsWith("camera_") ? `The camera ${withoutCode(event.text)}` : event.text;
  const words = element("div", {}, heading, text);
  const href = `snapshots/${event.id}`;
  const picture = event.snapshot && element("img", { src: href, alt: "Its snapshot", loading: "lazy" });
  const link = picture && element("a", { href, target: "_blank" }, picture);
  return element("li", { id: `event-${event.id}`, className: event.event }, words, link);
}

function showEvents(events) {
  const list = byId("events");
  for (const event of events) if (!byId(`event-${event.id}`)) list.prepend(eventRow(event));
  while (list.children.length > events.length) list.lastChild.remove();
  byId("no-events").hidden = events.length > 0;
}

async function refresh() {
  const state = await (await fetch("state", { signal: AbortSignal.timeout(PATIENCE_MS) })).json();
  // After a restart, the site may have other cameras.
  if (String(cameras.map((each) => each.name)) !== String(state.cameras.map((each) => each.name))) {
    cameras = state.cameras.map((each, index) => new Camera(each.name, index));
    byId("cameras").replaceChildren(...cameras.map((each) => each.card));
  }
  showEvents(state.events);
  await Promise.all(cameras.map((each, index) => each.show(state.cameras[index])));
  const down = state.cameras.filter((each) => each.failure).length;
  return [down ? "down" : "ready", counted(cameras.length, "camera") + (down ? `, ${down} down` : "")];
}

for (;;) {
  if (!document.hidden) {
    const [state, words] = await refresh().catch(() => []);
    byId("down").hidden = Boolean(state);
    document.body.classList.toggle("stale", !state);
    byId("status").dataset.state = state ?? "down";
    say("status", words ?? "Unavailable");
  }
  await new Promise((resume) => setTimeout(resume, PAUSE_MS));
}
