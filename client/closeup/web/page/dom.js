export const byId = (id) => document.getElementById(id);

/** Children that are strings become text, never markup. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export function counted(count, one, many = `${one}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
}

/** For a live region, which a screen reader would read again even if the words stay the same. */
export function say(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

/** Gives `fallback` the focus if `focused`, which had it before a change, is gone or disabled. */
export function keepFocus(focused, fallback) {
  const isUsable = (each) => each !== document.body && each.getClientRects().length && !each.disabled;
  if (focused !== document.body && !isUsable(document.activeElement)) fallback.focus({ preventScroll: true });
}

let toastTimer;

export function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), 6000);
}

export function download(blob, name) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** A titled block of code, with a button that copies it. */
export function snippet(title, text) {
  const code = element("pre", {}, text);
  const button = element("button", { className: "plain", ariaLabel: `Copy the ${title}` }, "Copy");
  button.onclick = async () => {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      // Browsers offer the clipboard only to localhost and HTTPS.
      button.textContent = "Selected";
    }
  };
  const top = element("header", {}, element("h3", {}, title), button);
  return element("section", { className: "snippet" }, top, code);
}
