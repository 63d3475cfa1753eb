// The pieces that sections are made of. Text reaches the document only through fill(), and so only as text nodes.

/** Replaces the children of `parent`. Lists are flattened, and what is absent or false is left out. */
function fill(parent, ...children) {
  const content = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child) content.append(typeof child === "string" ? visible(child) : child);
  }
  parent.replaceChildren(content);
  return parent;
}

/** el("p.faint", "text") is a paragraph of that class. */
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  return fill(element, children);
}

function button(selector, onclick, ...children) {
  return Object.assign(el(selector, children), { type: "button", onclick });
}

function section(id, title, explanation, ...children) {
  return Object.assign(el("section", el("h2", title), explanation && el("p.faint", explanation), children), { id });
}

/** It wraps after a slash, if it can. */
function nameOf(item) {
  const parts = (shortened(item.name) || ABSENT).split(/(?<=\/)/).map((part) => [part, el("wbr")]);
  return Object.assign(el("span.name", parts), { title: visible(item.name) });
}

function findings(failures, warnings) {
  const lines = [
    ...failures.map((text) => el("li.bad", el("b", "Failure"), text)),
    ...warnings.map((text) => el("li.warn", el("b", "Warning"), text)),
  ];
  return lines.length > 0 && el("ul.findings", lines);
}

function opOf(item) {
  return el("span.faint", shortened(item.op, 30));
}

function precisionTone(precision) {
  if (precision === "none") return "neutral";
  if (precision === "float") return "second";
  if (precision.includes("16")) return "third";
  return precision === "int8" ? "accent" : "fourth";
}

function precisionTag(precision) {
  return el(`span.tag.${precisionTone(precision)}`, precision);
}

/** Takes pairs of a tone and its meaning. */
function legend(keys) {
  return el("div.row", keys.map(([tone, text]) => el(`span.key.${tone}`, text)));
}

/** A figure beside a bar that is filled to `share`. */
function meter(text, share, tone) {
  const bar = el("i");
  bar.style.width = `${100 * clamp(share, 0, 1)}%`;
  return el(`div.meter.${tone}`, el("span", text), el("div.track", bar));
}

// A column has a `title`, a `cell` that renders an item, and perhaps a `kind`: "number", or "wide" if it may wrap.

function tableRows(columns, items) {
  const cellOf = ({ kind = "", title, cell }, item) => {
    const element = el(`td.${kind}`, cell(item));
    element.dataset.title = title;
    return element;
  };
  return items.map((item) => el("tr", columns.map((column) => cellOf(column, item))));
}

/** Columns that are false are left out. */
function table(columns, items) {
  const shown = columns.filter(Boolean);
  const heads = shown.map(({ kind = "", title }) => el(`th.${kind}`, title));
  return el("div.scroll", el("table.records", el("thead", el("tr", heads)), el("tbody", tableRows(shown, items))));
}

function anyHas(items, field) {
  return items.some((item) => item[field] != null);
}
