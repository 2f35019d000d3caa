// The page's request as curl, Python and JavaScript.

import { predictUrl } from "./api.js";
import { byId, snippet } from "./dom.js";

const forShell = (text) => (/^[\w@=:./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
// curl has its own quotes, without which ; and , end a file's name.
const forCurl = (name) => (/^[\w.-]+$/.test(name) ? name : `"${name.replace(/["\\]/g, "\\$&")}"`);
const literal = (value) =>
  Array.isArray(value) ? `[${value.map(literal).join(", ")}]` : JSON.stringify(value);

export function curl(name, parameters, lowest) {
  const filter = lowest ? ` |\n  jq '.objects |= map(select(.score >= ${lowest}))'` : "";
  return `curl -F ${forShell(`image=@${forCurl(name)}`)} ${forShell(predictUrl(parameters))}${filter}`;
}

function python(name, parameters, lowest) {
  const filter = lowest ? `if found["score"] >= ${lowest}:\n        ` : "";
  const entries = Object.entries(parameters).map(([key, value]) => `"${key}": ${literal(value)}`);
  return `import requests

with open(${literal(name)}, "rb") as photo:
    response = requests.post(
        ${literal(predictUrl({}))},
        params={${entries.join(", ")}},
        data=photo,
    )
response.raise_for_status()
for found in response.json()["objects"]:
    ${filter}print(found["label"], found["score"], found["box"])`;
}

function javascript(_name, parameters, lowest) {
  const filter = lowest ? `\nanswer.objects = answer.objects.filter((x) => x.score >= ${lowest});` : "";
  return `const url = ${literal(predictUrl(parameters))};
const response = await fetch(url, { method: "POST", body: file });
const answer = await response.json();
if (!response.ok) throw new Error(answer.message);${filter}`;
}

/** With `lowest`, the snippets leave out the objects below that score, as the page does. */
export function showSnippets(name, parameters, lowest) {
  const writers = Object.entries({ curl, Python: python, JavaScript: javascript });
  byId("snippets").replaceChildren(...writers.map(([x, write]) => snippet(x, write(name, parameters, lowest))));
  byId("code").showModal();
}
