// The words and filters around the cards: what was found, or why nothing is shown.

import { dot } from "./cards.js";
import { byId, counted, element, say } from "./dom.js";
import { colourOf } from "./scene.js";

/** A title, and for a state without cards, its kind and its text. */
function stateOf(session, photo) {
  const { result, error } = photo;
  const [shown, scored] = [session.shown(photo).length, session.scored(photo).length];
  const isPending = session.isPending(photo);
  if (shown) {
    const count = shown < scored ? `${shown} of ${counted(scored, "object")}` : counted(shown, "object");
    return { title: result.truncated ? `${count}, and more past the limit` : count };
  }
  if (session.outage && (isPending || error?.isUnavailable)) {
    const text = "This photo is sent as soon as the server answers.";
    return { title: "Waiting for the server", kind: "failed", text };
  }
  if (isPending) return { title: "Working…", kind: "working", text: "Looking for objects." };
  if (error) {
    const canRetry = !(error.status < 500);
    const title = canRetry ? "The server failed" : "This file was refused";
    return { title, kind: "failed", text: error.message, code: error.code, canRetry };
  }
  if (scored) {
    const text = "This photo has objects of other classes only.";
    return { title: `0 of ${counted(scored, "object")}`, kind: "empty", text };
  }
  const text = "No object reaches the lowest score. Lower it to see less certain ones.";
  return { title: "Nothing found", kind: "empty", text };
}

function showChips(session, photo) {
  const counts = new Map([...session.classes].map((label) => [label, 0]));
  for (const { label } of session.scored(photo)) {
    if (label) counts.set(label, (counts.get(label) ?? 0) + 1);
  }
  // Buttons that stay keep the keyboard's focus.
  const row = byId("chips");
  const old = new Map([...row.children].map((chip) => [chip.value, chip]));
  for (const [label, chip] of old) if (!counts.has(label)) chip.remove();
  for (const [label, count] of counts) {
    const chip = old.get(label) ?? row.appendChild(newChip(session, label));
    chip.ariaPressed = String(session.classes.has(label));
    chip.lastChild.textContent = count;
  }
}

function newChip(session, label) {
  return element(
    "button",
    { className: "chip", value: label, onclick: () => session.toggle(label) },
    dot(colourOf(session.cascade.labels.indexOf(label))),
    element("span", {}, label),
    element("span", { className: "quiet number" }),
  );
}

export function showPanel(session, photo) {
  const { title, kind, text = "", code = "", canRetry } = stateOf(session, photo);
  say("summary", title);
  byId("notice").hidden = !kind;
  byId("notice").dataset.kind = kind;
  byId("notice-icon").setAttribute("href", kind === "failed" ? "#i-alert" : "#i-search");
  byId("notice-text").textContent = text;
  byId("notice-code").textContent = code;
  byId("retry").hidden = !canRetry;

  const score = session.minScore ?? session.cascade?.min_score;
  byId("threshold").hidden = !session.cascade?.labels.length || photo.error?.status < 500;
  byId("score").value = score ?? 0.5;
  byId("score-value").value = score?.toFixed(2) ?? "–";
  showChips(session, photo);
}
