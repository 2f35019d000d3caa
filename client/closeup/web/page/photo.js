// One photo: its file, its result, and a picture of it that the browser can show.

import * as api from "./api.js";
import { element } from "./dom.js";

const THUMBNAIL = 128;
const HEAD_BYTES = 256 * 1024;

export const decode = (blob) => createImageBitmap(blob).catch(() => null);

export class Photo {
  result = null;
  error = null;
  /** The parameters of the last finished request, as JSON. */
  asked = null;
  /** The AbortController of the request in flight. */
  request = null;
  failures = 0;
  thumbnail = element("canvas", { width: THUMBNAIL, height: THUMBNAIL });
  #isPictureSettled = false;

  constructor(file) {
    this.file = file;
    /** The file itself, until a preview has to replace it. */
    this.picture = file;
  }

  get stem() {
    return this.file.name.replace(/\.[^.]*$/, "") || "photo";
  }

  async ask(parameters) {
    this.request = new AbortController();
    const { signal } = this.request;
    try {
      const head = await this.#head();
      const result = await api.predict(this.file, parameters, signal);
      if (!this.#isPictureSettled) await this.#settlePicture(head, result, signal);
      Object.assign(this, { result, error: null, failures: 0 });
    } catch (error) {
      if (!signal.aborted) Object.assign(this, { result: null, error, failures: this.failures + 1 });
    }
    this.asked = signal.aborted ? null : JSON.stringify(parameters);
    this.request = null;
  }

  async #head() {
    try {
      return new TextDecoder("latin1").decode(await this.file.slice(0, HEAD_BYTES).arrayBuffer());
    } catch {
      throw new api.Refusal(400, "", "It can't be read. It is a folder, or has changed on the disk");
    }
  }

  // Browsers agree with the server on a JPEG's pixels, unless XMP holds its orientation. Other
  // formats they turn differently, show with their alpha, or can't show at all.
  async #settlePicture(head, result, signal) {
    const isPlainJpeg = head.startsWith("\xff\xd8") && !head.includes("tiff:Orientation");
    let bitmap = isPlainJpeg ? await decode(this.file) : null;
    if (bitmap?.width !== result.width || bitmap.height !== result.height) {
      bitmap?.close();
      this.picture = await api.preview(this.file, signal).catch((error) => {
        if (error.isUnavailable) throw error;
        return null;
      });
      bitmap = await decode(this.picture);
    }
    this.#isPictureSettled = true;
    if (!bitmap) return;
    const side = Math.min(bitmap.width, bitmap.height);
    const middle = [(bitmap.width - side) / 2, (bitmap.height - side) / 2, side, side];
    const context = this.thumbnail.getContext("2d");
    context.imageSmoothingQuality = "high";
    context.drawImage(bitmap, ...middle, 0, 0, THUMBNAIL, THUMBNAIL);
    bitmap.close();
  }
}
