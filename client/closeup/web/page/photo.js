// One photo: its file, its result, and a picture of it that the browser can show.

import * as api from "./api.js";
import { element } from "./dom.js";

const THUMBNAIL = 128;
const HEAD_BYTES = 256 * 1024;

export const decode = (blob) => createImageBitmap(blob).catch(() => null);

export class Photo {
  /** The latest result, and the classes that it was limited to, if any. */
  result = null;
  classes;
  /** The latest result with all classes. */
  overview = null;
  error = null;
  /** The parameters of the last finished request, as JSON. */
  asked = null;
  /** The AbortController of the request in flight. */
  request = null;
  /** The share of the file that this request has sent. */
  sent = 0;
  failures = 0;
  lostTransparency = false;
  thumbnail = element("canvas", { width: THUMBNAIL, height: THUMBNAIL });
  #overviewAsked = null;
  #isPictureSettled = false;

  constructor(file) {
    this.file = file;
    /** The file itself, until a preview has to replace it. */
    this.picture = file;
  }

  get stem() {
    return this.file.name.replace(/\.[^.]*$/, "") || "photo";
  }

  /** Makes the next `ask` send the photo again. */
  forget() {
    this.asked = this.#overviewAsked = null;
  }

  /** If it fails, the earlier result stays. `onProgress` is called as the file is sent. */
  async ask(parameters, limitMib, onProgress) {
    this.request = new AbortController();
    const { signal } = this.request;
    const { classes, ...general } = parameters;
    const predict = (given) =>
      api.predict(this.file, given, signal, (sent) => {
        this.sent = sent;
        onProgress();
      });
    try {
      this.sent = 0;
      this.#checkSize(limitMib);
      if (this.#overviewAsked !== JSON.stringify(general)) {
        const head = await this.#head();
        const overview = await predict(general);
        if (!this.#isPictureSettled) await this.#settlePicture(head, overview, signal);
        [this.overview, this.#overviewAsked] = [overview, JSON.stringify(general)];
      }
      // The server chooses among the classes asked for, so it may find more than the overview has.
      const result = classes ? await predict(parameters) : this.overview;
      Object.assign(this, { result, classes, error: null, failures: 0 });
    } catch (error) {
      if (!signal.aborted) Object.assign(this, { error, failures: this.failures + 1 });
    }
    this.asked = signal.aborted ? null : JSON.stringify(parameters);
    this.request = null;
  }

  /** The picture at the photo's own size, which a preview may not have. */
  async fullBitmap() {
    let bitmap = await decode(this.picture);
    if (bitmap?.width !== this.overview.width || bitmap.height !== this.overview.height) {
      bitmap?.close();
      bitmap = await createImageBitmap(await api.fullPicture(this.file));
    }
    return bitmap;
  }

  #checkSize(limitMib) {
    const mib = this.file.size / 2 ** 20;
    if (!(mib > limitMib)) return;
    const message = `This file has ${Math.ceil(10 * mib) / 10} MiB, and the limit is ${limitMib} MiB`;
    throw new api.Refusal(413, "file_too_large", message);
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
      const preview = await api.preview(this.file, signal).catch((error) => {
        if (error.isUnavailable) throw error;
        return { picture: null };
      });
      Object.assign(this, preview);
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
