// Joins the session to the page.

import { showCascade } from "./cascade.js";
import { byId, download } from "./dom.js";
import { showPanel } from "./panel.js";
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
  showCascade(session);
  byId("welcome").hidden = Boolean(photo);
  byId("work").hidden = byId("add-more").hidden = !photo;
  strip.show();
  if (!photo) return viewer.show(null, null, []);

  const { file, picture, result } = photo;
  byId("name").textContent = byId("name").title = file.name;
  byId("facts").textContent = result ? `${result.width} × ${result.height}` : "";
  showPanel(session, photo);
  showReadiness();
  await viewer.show(picture, result, session.shown(photo));
  showReadiness();
}

function showReadiness() {
  const photo = session.current;
  if (!photo) return;
  const isPending = session.isPending(photo);
  byId("stage").ariaBusy = String(isPending && !session.outage);
  byId("save-json").disabled = isPending || !photo.result;
  byId("save-picture").disabled = isPending || !photo.result || !viewer.hasPicture;
}

function onClick(id, act) {
  byId(id).addEventListener("click", () => act(session.current));
}

onClick("retry", (photo) => session.retry(photo));
onClick("remove", (photo) => {
  session.remove(photo);
  if (!session.current) document.querySelector("#welcome button").focus();
});
onClick("save-json", (photo) => {
  const text = JSON.stringify({ ...photo.result, objects: session.shown(photo) }, null, 2);
  download(new Blob([text], { type: "application/json" }), `${photo.stem}.json`);
});
onClick("save-picture", async (photo) => download(await viewer.drawn(), `${photo.stem}.closeup.jpg`));
onClick("show-code", (photo) => {
  const classes = session.classes.size ? { classes: [...session.classes] } : {};
  showSnippets(photo.file.name, { ...session.parameters, ...classes });
});
byId("score").addEventListener("input", ({ target }) => session.setMinScore(target.valueAsNumber));
byId("first-command").textContent = curl("photo.jpg", {});
listenForPhotos((files) => session.add(files));
session.poll();
