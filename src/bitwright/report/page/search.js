// The trade-off between cost and error that a search found.

// What a budget may limit, with the field of a point and that of the budget.
const MEASURES = [
  { field: "drop", limit: "max_drop", title: "Drop", bound: "at most", text: (drop) => numberText(drop, 3) },
  { field: "flips", limit: "max_flips", title: "Flips", unit: "%", bound: "at most", text: percentText },
  { field: "snr_db", limit: "min_snr_db", title: "SNR", unit: "dB", bound: "at least", text: snrText },
];

function budgetText(budget) {
  const limits = MEASURES.filter(({ limit }) => budget[limit] != null).map(
    ({ limit, title, bound, text }) => `${title} ${bound} ${text(budget[limit])}`,
  );
  return joined(...limits, budget.max_size != null && `Size at most ${sizeText(budget.max_size)}`);
}

function outcomeOf(point) {
  if (point.chosen) return ["good", "chosen"];
  return point.met ? ["accent", "met"] : ["neutral", "missed"];
}

function tradeOffChart({ budget, points: tried }, measure, cost) {
  const points = tried.flatMap((own, i) => {
    const y = own[measure.field];
    const text = joined(`Try ${i + 1}`, measure.text(y), sizeText(own.size), `${countText(own.raised.length)} raised`);
    return y == null ? [] : [{ x: cost.of(own), y, tone: outcomeOf(own)[0], chosen: own.chosen, text }];
  });
  const values = [...points.map((point) => point.y), budget[measure.limit]];
  const across = { title: cost.title, range: extent([...points.map((point) => point.x), cost.limit], 0.08) };
  const up = {
    title: measure.unit ? `${measure.title}, ${measure.unit}` : measure.title,
    range: measure.field === "snr_db" ? snrExtent(values) : extent(values, 0.12),
  };
  return chart({ across, up, points, height: 210 }, (plot) => [
    plot.rule("y", budget[measure.limit], "warn", "budget"),
    plot.rule("x", cost.limit, "warn", "budget"),
    points.filter((point) => !point.chosen).map((point) => plot.dot(point, 4.5)),
    points.filter((point) => point.chosen).map((point) => plot.dot(point, 6.5)),
  ]);
}

function raisedCell({ raised }) {
  if (raised.length === 0) return "nothing";
  const list = el("details", el("summary", counted(raised.length, "layer")));
  // Many tries of a large model would hold too many names to draw ahead.
  list.ontoggle = () => fill(list, list.firstChild, list.open && raised.map((name) => el("div", nameOf({ name }))));
  return list;
}

function searchSection({ search }) {
  if (!search?.points.length) return null;
  const { budget, points } = search;
  const measured = MEASURES.filter(({ field }) => anyHas(points, field));
  const measure = measured.find(({ limit }) => budget[limit] != null) ?? measured.at(-1);
  const costs = [
    { title: "Estimated time, where float is 1", of: (point) => point.cost },
    { title: "Size, MB", of: (point) => point.size / 1e6, limit: budget.max_size && budget.max_size / 1e6 },
  ];
  const columns = [
    { title: "Try", kind: "number", cell: (point) => String(points.indexOf(point) + 1) },
    { title: "Outcome", cell: (point) => el(`span.tag.${outcomeOf(point)[0]}`, outcomeOf(point)[1]) },
    ...measured.map(({ field, title, text }) => ({ title, kind: "number", cell: (point) => text(point[field]) })),
    { title: "Estimated time", kind: "number", cell: (point) => numberText(point.cost, 3) },
    { title: "Size", kind: "number", cell: (point) => sizeText(point.size) },
    { title: "Raised", kind: "wide", cell: raisedCell },
  ];
  const limits = budgetText(budget);
  return section("search", "The search", limits && `Budget: ${limits}. To meet it, a try must keep a margin for fresh data.`,
                 measure && el("div.pair", costs.map((cost) => tradeOffChart(search, measure, cost))),
                 table(columns, points));
}
