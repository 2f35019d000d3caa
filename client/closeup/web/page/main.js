// Joins the session to the page.

import { showCascade } from "./cascade.js";
import { byId, keepFocus } from "./dom.js";
import { saveJson, saveOnClick, savePicture } from "./exports.js";
import { showPanel } from "./panel.js";
import { showProgress } from "./progress.js";
import { showSearch } from "./search.js";
import { Session } from "./session.js";
import { curl, showSnippets } from "./snippets.js";
import { listenForPhotos } from "./sources.js";
import { Strip } from "./strip.js";
import { Viewer } from "./viewer.js";

const session = new Session(show);
const strip = new Strip(session);
const viewer = new Viewer();

async function show() {
  const photo = session.current;
  const focused = document.activeElement;
  showCascade(session);
  showSearch(session.cascade);
  byId("welcome").hidden = Boolean(photo);
  byId("work").hidden = byId("add-more").hidden = !photo;
  strip.show();
  showProgress(session);
  if (!photo) return viewer.show(null, null, []);

  const { file, picture } = photo;
  const result = session.resultOf(photo);
  byId("name").textContent = byId("name").title = file.name;
  byId("facts").textContent = result ? `${result.width} × ${result.height}` : "";
  byId("transparency").hidden = !photo.lostTransparency;
  showPanel(session, photo);
  const drawing = viewer.show(picture, result, session.shown(photo));
  showReadiness();
  keepFocus(focused, byId("summary"));
  await drawing;
  showReadiness();
}

function showReadiness() {
  const photo = session.current;
  if (!photo) return;
  byId("stage").ariaBusy = String((session.isPending(photo) && !session.outage) || viewer.isBusy);
  for (const id of ["save-json", "save-picture"]) byId(id).disabled = session.hasFailed(photo);
}

function onClick(id, act) {
  byId(id).addEventListener("click", () => act(session.current));
}

onClick("retry", (photo) => session.retry(photo));
onClick("remove", (photo) => {
  session.remove(photo);
  if (!session.current) document.querySelector("#welcome button").focus();
});
saveOnClick(byId("save-json"), session, saveJson);
saveOnClick(byId("save-picture"), session, savePicture);
onClick("show-code", (photo) => showSnippets(photo.file.name, session.parameters, session.scoreFilter));
byId("score").addEventListener("input", ({ target }) => session.setMinScore(target.valueAsNumber));
byId("first-command").textContent = curl("photo.jpg", {});
listenForPhotos((files) => session.add(files));
// The photos and their results are only in this tab, so the browser asks before it drops them.
addEventListener("beforeunload", (event) => {
  if (!session.photos.every((photo) => session.hasFailed(photo))) event.preventDefault();
});
session.poll();
