// Whether the server answers, and what its cascade does.

import { byId, counted, element, say } from "./dom.js";

let described = null;

function step(title, labels) {
  const text = labels.slice(0, 12).join(", ");
  return element("li", {}, element("h3", { title }, title), element("p", { className: "quiet" }, text));
}

function steps({ labels, parts, classifiers }) {
  const classifier = ([name, each]) => {
    if (each.labels) return step(`${name}: ${counted(each.labels.length, "class", "classes")}`, each.labels);
    return step(name, [each.output === "text" ? "Reads text" : "Gives features"]);
  };
  return [
    labels.length
      ? step(`Finds ${counted(labels.length, "kind")} of object`, labels)
      : step("No detector", ["Each photo is one object"]),
    ...Object.entries(parts).map(([name, each]) => step(`Finds the part ${name}`, each.labels)),
    ...Object.entries(classifiers).map(classifier),
  ];
}

export function showCascade({ cascade, outage }) {
  byId("down").hidden = !outage;
  if (outage) say("down", `${outage.message.replaceAll("`", "")} This page keeps trying.`);
  if (!cascade && !outage) return;
  byId("server").dataset.state = outage ? "down" : "ready";
  say("server", outage ? "Unavailable" : "Ready");
  if (cascade && cascade.build !== described) {
    described = cascade.build;
    byId("server").title = `The cascade ${cascade.name}, build ${cascade.build}`;
    byId("steps").replaceChildren(...steps(cascade));
  }
}
