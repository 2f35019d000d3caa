// How far the photos are, and how many have failed.

import { byId, counted, say } from "./dom.js";

/** What is happening to a photo that has no answer yet. */
export function activity({ request, sent }) {
  if (!request) return "Waiting for its turn.";
  return sent < 1 ? `Sending the photo: ${Math.floor(100 * sent)}%` : "Looking for objects.";
}

export function showProgress(session) {
  const { photos } = session;
  const pending = photos.filter((photo) => session.isPending(photo));
  const failed = photos.filter((photo) => session.hasFailed(photo));
  const [done, all] = [photos.length - pending.length, counted(photos.length, "photo")];
  byId("batch").hidden = photos.length < 2;
  say("batch-count", pending.length ? `${done} of ${all} done` : all);
  Object.assign(byId("batch-bar"), { hidden: !pending.length, max: photos.length || 1, value: done });
  Object.assign(byId("failures"), { hidden: !failed.length, textContent: `${failed.length} failed` });
  byId("failures").onclick = () => {
    const later = photos.slice(photos.indexOf(session.current) + 1);
    session.select(later.find((photo) => failed.includes(photo)) ?? failed[0]);
  };
}
