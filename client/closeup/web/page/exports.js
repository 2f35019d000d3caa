// Downloads what the page shows of a photo: its JSON, or the picture with its boxes.

import { download, element, toast } from "./dom.js";
import { Scene } from "./scene.js";

export function saveJson(photo, result) {
  download(new Blob([JSON.stringify(result, null, 2)], { type: "application/json" }), `${photo.stem}.json`);
}

/** A JPEG at the photo's own size. */
export async function savePicture(photo, result) {
  const bitmap = await photo.fullBitmap();
  const { width, height } = bitmap;
  const canvas = element("canvas", { width, height });
  const unit = Math.max(1, Math.min(Math.max(width, height) / 750, Math.min(width, height) / 100));
  new Scene(canvas, bitmap, result, result.objects, unit).paint();
  bitmap.close();
  const jpeg = await new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.92));
  if (!jpeg) throw new Error("It is too large for this browser.");
  download(jpeg, `${photo.stem}.closeup.jpg`);
}

/** Makes `button` save the current photo. A click that comes before the answer waits for it. */
export function saveOnClick(button, session, save) {
  const saving = new Set();
  button.addEventListener("click", async () => {
    const photo = session.current;
    if (saving.has(photo)) return;
    saving.add(photo);
    button.ariaBusy = "true";
    try {
      const result = await session.settled(photo);
      if (result) await save(photo, result);
      else if (session.photos.includes(photo)) toast(`${photo.file.name} has no result to download.`);
    } catch (error) {
      toast(`The download failed. ${error.message}`);
    }
    saving.delete(photo);
    button.ariaBusy = String(saving.size > 0);
  });
}
