// The routes. Their addresses are relative, so the page also works under a proxy's prefix.

const NO_ANSWER = "There is no answer from closeup web. If you have stopped it, start it again";

export class Refusal extends Error {
  constructor(status, code, message) {
    super(message.charAt(0).toUpperCase() + message.slice(1).replace(/(?<![.?])$/, "."));
    Object.assign(this, { status, code });
  }

  get isUnavailable() {
    return [502, 503, 504].includes(this.status);
  }
}

/** `parameters` maps each name to a value or to a list of them. */
export function predictUrl(parameters) {
  const url = new URL("predict", document.baseURI);
  for (const [name, values] of Object.entries(parameters)) {
    for (const value of [values].flat()) url.searchParams.append(name, value);
  }
  return url.href;
}

/** As `fetch`, which can't tell how much of an upload has been sent. */
function send(url, { method = "GET", body, signal, onProgress }) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const request = Object.assign(new XMLHttpRequest(), { onerror: reject, onabort: reject });
    request.onload = () => resolve(request);
    if (onProgress) request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    signal?.addEventListener("abort", () => request.abort());
    request.open(method, url);
    request.responseType = "blob";
    request.send(body);
  });
}

/** Resolves to what `reader` makes of the answer: "json", "blob", or a function of the request. */
export async function call(url, options, reader) {
  const request = await send(url, options).catch(() => Promise.reject(new Refusal(503, "", NO_ANSWER)));
  const { status, response } = request;
  const json = () => new Response(response).json();
  if (status === 200) return reader === "json" ? json() : reader === "blob" ? response : reader(request);
  // A proxy in between answers in its own words.
  const error = await json().catch(() => ({}));
  throw new Refusal(status, error.code ?? "", error.message ?? `The answer was HTTP ${status}`);
}

export const describe = () => call("describe", { signal: AbortSignal.timeout(20_000) }, "json");

export const predict = (body, parameters, signal, onProgress) =>
  call(predictUrl(parameters), { method: "POST", body, signal, onProgress }, "json");

export const preview = (body, signal) =>
  call("preview", { method: "POST", body, signal }, (request) => ({
    picture: request.response,
    lostTransparency: Boolean(request.getResponseHeader("Closeup-Transparency")),
  }));

export const fullPicture = (body) => call("preview?full_size=true", { method: "POST", body }, "blob");
