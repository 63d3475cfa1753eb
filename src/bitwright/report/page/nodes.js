// The table of nodes. It sorts and searches all of them, and draws one page.

const NODES_PER_PAGE = 50;

function nodeRows({ nodes, layers }) {
  const layerNamed = new Map(layers.map((layer) => [layer.name, layer]));
  return nodes.map(({ name, op, precision, reason = "" }, i) => {
    const { snr_db, harm_snr_db } = (name && layerNamed.get(name)) || {};
    const words = visible([name, op, precision, reason].join(" ")).toLowerCase();
    return { number: i + 1, name, op, precision, reason: reason || null, snr_db, harm_snr_db, words };
  });
}

function nodeColumns(rows) {
  return [
    { field: "number", title: "#", kind: "number", cell: (row) => el("span.faint", String(row.number)) },
    { field: "name", title: "Name", kind: "wide", cell: nameOf },
    { field: "op", title: "Op", cell: opOf },
    { field: "precision", title: "Precision", cell: (row) => precisionTag(row.precision) },
    { field: "snr_db", title: "SNR", kind: "number", cell: (row) => snrText(row.snr_db) },
    { field: "harm_snr_db", title: "SNR alone", kind: "number", cell: (row) => snrText(row.harm_snr_db) },
    { field: "reason", title: "Reason", kind: "wide", cell: (row) => row.reason },
  ].filter(({ field }) => anyHas(rows, field));
}

/** "conv2" comes before "conv10", and rows without the field come last in either direction. */
function sortedRows(rows, field, direction) {
  const collator = new Intl.Collator("en", { numeric: true });
  const compare = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b);
  const known = rows.filter((row) => row[field] != null).sort((a, b) => direction * compare(a[field], b[field]));
  return known.concat(rows.filter((row) => row[field] == null));
}

function precisionShares(nodes) {
  const counts = new Map();
  for (const { precision } of nodes) counts.set(precision, (counts.get(precision) ?? 0) + 1);
  const ranked = [...counts].sort((a, b) => b[1] - a[1]);
  const parts = ranked.map(([precision, count]) => {
    const part = el(`i.${precisionTone(precision)}`);
    part.style.flexGrow = count;
    return part;
  });
  const keys = ranked.map(([precision, count]) => [
    precisionTone(precision),
    `${countText(count)} ${precision === "none" ? "without real numbers" : precision}`,
  ]);
  return [el("div.shares", parts), legend(keys)];
}

function nodesSection(report) {
  if (report.nodes.length === 0) return null;
  const rows = nodeRows(report);
  const columns = nodeColumns(rows);
  let sorted = rows;
  let first = 0;

  const hint = "Search names, ops, precisions and reasons";
  const query = Object.assign(el("input"), { type: "search", placeholder: hint, ariaLabel: hint });
  query.oninput = () => turnTo(0);
  const status = Object.assign(el("span.faint"), { role: "status" });
  const previous = button("button", () => turnTo(first - NODES_PER_PAGE), "Previous");
  const next = button("button", () => turnTo(first + NODES_PER_PAGE), "Next");
  const heads = columns.map(({ kind = "", title }, i) =>
    el(`th.${kind}`, button("button.plain", () => sortBy(i), title)));
  const body = el("tbody");

  function turnTo(start) {
    const wanted = visible(query.value).toLowerCase().split(" ");
    const found = sorted.filter((row) => wanted.every((word) => row.words.includes(word)));
    first = start;
    const end = Math.min(first + NODES_PER_PAGE, found.length);
    fill(body, tableRows(columns, found.slice(first, end)));
    const shown = `${countText(first + 1)}–${countText(end)} of ${countText(found.length)}`;
    fill(status, end > 0 ? shown : "No node matches");
    previous.disabled = first === 0;
    next.disabled = end === found.length;
  }

  function sortBy(index) {
    const descends = heads[index].ariaSort === "ascending";
    for (const head of heads) head.ariaSort = null;
    heads[index].ariaSort = descends ? "descending" : "ascending";
    sorted = sortedRows(rows, columns[index].field, descends ? -1 : 1);
    turnTo(0);
  }

  sortBy(0);
  return section("nodes", "Nodes", "", precisionShares(report.nodes),
                 el("div.row", query, status, rows.length > NODES_PER_PAGE && [previous, next]),
                 el("div.scroll", el("table", el("thead", el("tr", heads)), body)));
}
