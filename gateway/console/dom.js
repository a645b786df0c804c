// Building pages, and changing the one on show in place, which keeps its focus and its selection.

const byId = id => document.getElementById(id);

// append() makes text of a string, so no name or record can become markup.
function h(tag, attributes, ...children) {
  const isDrawing = tag === "svg" || tag === "path";
  const node = isDrawing ? document.createElementNS(SVG_NAMESPACE, tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null && value !== undefined && value !== false) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) node.append(child);
  }
  return node;
}
const SVG_NAMESPACE = new DOMParser().parseFromString("<svg>", "text/html").querySelector("svg").namespaceURI;

function groupedBy(keyOf, items) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(keyOf(item))) groups.set(keyOf(item), []);
    groups.get(keyOf(item)).push(item);
  }
  return groups;
}

const kindOf = node => node.nodeName + " " + (node.dataset?.key ?? "");

function patchChildren(parent, wanted) {
  const spare = groupedBy(kindOf, parent.childNodes);
  const kept = wanted.map(fresh => {
    const old = spare.get(kindOf(fresh))?.shift();
    return old ? patch(old, fresh) : fresh;
  });
  for (const old of [...spare.values()].flat()) old.remove();
  // Moving a node takes its focus away, so the others are moved around the one that has it.
  let next = parent.firstChild;
  for (const node of kept) {
    if (node === next || (node.parentNode === parent && node.contains(document.activeElement))) {
      next = node.nextSibling;
    } else {
      parent.insertBefore(node, next);
    }
  }
}

function patch(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    old.setAttribute(name, value);
    if (name === "value" && old !== document.activeElement) old.value = value;
  }
  const choice = select => select.querySelector("[selected]")?.value;
  const newChoice = old.nodeName === "SELECT" && choice(old) !== choice(fresh) ? choice(fresh) : undefined;
  patchChildren(old, [...fresh.childNodes]);
  if (newChoice !== undefined) old.value = newChoice;
  return old;
}

const show = (parent, ...children) => patchChildren(parent, [...h("div", {}, children).childNodes]);

// A column is [title, class, content of a row].
function table(name, columns, rows, keyOf) {
  const cell = row => ([title, kind, content]) => h("td", { class: kind, "data-title": title }, content(row));
  return h("table", { "aria-label": name, "data-key": name },
    h("thead", {}, h("tr", {}, columns.map(([title, kind]) => h("th", { class: kind, scope: "col" }, title)))),
    h("tbody", {}, rows.map(row => h("tr", { "data-key": keyOf(row) }, columns.map(cell(row))))));
}

const figures = pairs => h("dl", { class: "figures" },
  pairs.filter(Boolean).map(([title, value]) => h("div", { "data-key": title }, h("dt", {}, title), h("dd", {}, value))));

const titleOf = (kind, name) => h("h1", {}, h("span", { class: "kind" }, kind + " "), name);

const note = (...parts) => h("p", { class: "faint" }, parts);

// The address of a view. All of it is in the fragment, which the browser keeps to itself.
function addressOf(page, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value !== undefined && value !== null && value !== "");
  return "#/" + page + (given.length ? "?" + new URLSearchParams(given) : "");
}

const link = (text, page, parameters) => h("a", { href: addressOf(page, parameters) }, text);

// With no address it is off, and keeps its place and its focus.
const action = (text, href, isCurrent = false, key = text) => h("a", {
  class: "button", href: href || null, role: "link", tabindex: 0, "data-key": key,
  "aria-disabled": !href && "true", "aria-current": isCurrent && "true",
}, text);

// Sending it goes to `page`, with its fields added to `parameters`.
const form = (page, parameters, ...fields) =>
  h("form", { class: "bar", "data-goes-to": addressOf(page, parameters), "data-key": "form" }, fields);
