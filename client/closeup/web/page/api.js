// The routes. Their addresses are relative, so the page also works under a proxy's prefix.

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

async function call(url, options, reader) {
  let response;
  try {
    response = await fetch(url, options);
    if (response.ok) return await response[reader]();
  } catch {
    throw new Refusal(503, "", "There is no answer from closeup web. Is it still running?");
  }
  // A proxy in between answers in its own words.
  const error = await response.json().catch(() => ({}));
  const { status } = response;
  throw new Refusal(status, error.code ?? "", error.message ?? `The answer was HTTP ${status}`);
}

export const describe = () => call("describe", { signal: AbortSignal.timeout(20_000) }, "json");

export const predict = (body, parameters, signal) =>
  call(predictUrl(parameters), { method: "POST", body, signal }, "json");

export const preview = (body, signal) => call("preview", { method: "POST", body, signal }, "blob");
