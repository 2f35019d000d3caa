// The words and filters around the cards: what was found, or why nothing is shown.

import { dot } from "./cards.js";
import { byId, counted, element, say } from "./dom.js";
import { inPlainWords } from "./failures.js";
import { activity } from "./progress.js";
import { colourOf } from "./scene.js";
import { configuredRange, stricterClasses } from "./scores.js";

function countOf(session, photo) {
  const [shown, scored] = [session.shown(photo).length, session.scored(photo).length];
  const isShare = shown < scored && !photo.overview.truncated;
  const count = isShare ? `${shown} of ${counted(scored, "object")}` : counted(shown, "object");
  return isCut(session, session.resultOf(photo)) ? `${count}, and more past the limit` : count;
}

/** Whether a limit dropped objects that may reach the slider's score. They are the least sure. */
function isCut(session, result) {
  return Boolean(result?.truncated) && !(result.objects.at(-1)?.score < session.scoreFilter);
}

/** A title, and for a state without cards, its kind and its text. */
function stateOf(session, photo) {
  const { overview, error } = photo;
  const isPending = session.isPending(photo);
  if (session.shown(photo).length) return { title: countOf(session, photo) };
  if (session.outage && !overview && isPending) {
    const text = "This photo is sent as soon as the server answers.";
    return { title: "Waiting for the server", kind: "failed", text };
  }
  if (isPending && !session.outage) return { title: "Working…", kind: "working", text: activity(photo) };
  if (!overview) {
    const [title, text] = inPlainWords(error);
    return { title, kind: "failed", text };
  }
  if (session.scored(photo).length) {
    const text = "This photo has objects of other classes only.";
    return { title: countOf(session, photo), kind: "empty", text };
  }
  const text = "No object reaches the lowest score. Lower it to see less certain ones.";
  return { title: "Nothing found", kind: "empty", text };
}

/** Says so if the objects shown are those of earlier settings. */
function staleness(session, photo) {
  const isPending = session.isPending(photo);
  if (!photo.overview || !(isPending ? session.outage : photo.error)) return "";
  const next = session.outage ? "It is updated when the server answers again." : photo.error.message;
  return `This is still the earlier result. ${next}`;
}

function showChips(session, photo) {
  const counts = new Map([...session.classes].map((label) => [label, 0]));
  const others = session.scored(photo).filter((each) => !session.classes.has(each.label));
  for (const { label } of session.classes.size ? [...session.shown(photo), ...others] : others) {
    if (label) counts.set(label, (counts.get(label) ?? 0) + 1);
  }
  // Buttons that stay keep the keyboard's focus.
  const row = byId("chips");
  const old = new Map([...row.children].map((chip) => [chip.value, chip]));
  for (const [label, chip] of old) if (!counts.has(label)) chip.remove();
  for (const [label, count] of counts) {
    const chip = old.get(label) ?? row.appendChild(newChip(session, label));
    chip.ariaPressed = String(session.classes.has(label));
    const source = session.classes.has(label) ? session.resultOf(photo) : photo.overview;
    chip.lastChild.textContent = isCut(session, source) ? `${count}+` : count;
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
  const { title, kind, text = "" } = stateOf(session, photo);
  say("summary", title);
  byId("notice").hidden = !kind;
  byId("notice").dataset.kind = kind;
  byId("notice-icon").setAttribute("href", kind === "failed" ? "#i-alert" : "#i-search");
  byId("notice-text").textContent = text;
  byId("upload").hidden = !(kind === "working" && photo.request);
  // Without a value, the bar says only that the server is at work.
  if (photo.sent < 1) byId("upload").value = photo.sent;
  else byId("upload").removeAttribute("value");
  say("stale", staleness(session, photo));
  const hasFailed = photo.error && !session.isPending(photo) && !session.outage;
  byId("retry").hidden = !hasFailed || photo.error.status < 500;

  const score = session.minScore ?? configuredRange(session.cascade)[0];
  const isRefused = session.hasFailed(photo) && photo.error.status < 500;
  byId("threshold").hidden = !session.cascade?.labels.length || isRefused;
  byId("score").value = score;
  byId("score-value").value = score.toFixed(2);
  say("stricter", stricterClasses(session.cascade, session.minScore));
  byId("chips").hidden = isRefused;
  showChips(session, photo);
}
