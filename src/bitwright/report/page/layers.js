// Where the error arises: along the depth, in the most harmful layers, and in one layer's distribution.

const MOST_HARMFUL = 8;

function depthSection(layers, show) {
  const points = layers.flatMap((layer, i) => {
    const text = joined(shortened(layer.name, 60), layer.op, layer.precision, snrText(layer.snr_db));
    const tone = precisionTone(layer.precision);
    return layer.snr_db == null ? [] : [{ layer, x: i + 1, y: layer.snr_db, tone, text }];
  });
  if (points.length === 0) return null;
  const across = { title: "Layer, in running order", range: extent([1, layers.length], 0.01), whole: true };
  const up = { title: "SNR, dB", range: snrExtent(points.map((point) => point.y)) };
  const precisions = [...new Set(points.map((point) => point.layer.precision))];
  const draw = (plot) => [
    plot.rule("y", COLLAPSED_DB, "bad", "collapsed"),
    plot.curve(points, "neutral"),
    points.map((point) => plot.dot(point, clamp((plot.right - plot.left) / points.length / 2, 1.5, 3.5))),
  ];
  const pick = (point) => show(point.layer);
  return section("depth", "Error along the depth", "At each layer's output, with the error of all before it.",
                 chart({ across, up, points, pick, height: 260, caption: "Point at a layer for its name." }, draw),
                 precisions.length > 1 && legend(precisions.map((precision) => [precisionTone(precision), precision])));
}

function fixCell(layer) {
  if (!layer.fix_for_shell) return ABSENT;
  const code = Object.assign(el("code", layer.fix_for_shell), { title: layer.fix_for_shell });
  const copy = button("button", () => {
    getSelection().selectAllChildren(code);
    // Unlike the clipboard's own interface, this also works on a page that is served without TLS.
    fill(copy, document.execCommand("copy") ? "Copied" : "Selected");
  }, "Copy");
  copy.onblur = () => fill(copy, "Copy");
  return el("div.fix", code, copy);
}

function harmSection(layers, show) {
  const harmful = layers.filter((layer) => layer.harm_snr_db != null && layer.harm_snr_db < IDENTICAL_DB);
  if (harmful.length === 0) return null;
  harmful.sort((a, b) => a.harm_snr_db - b.harm_snr_db);
  const noiseBesideWorst = (layer) => 10 ** ((harmful[0].harm_snr_db - layer.harm_snr_db) / 10);
  const link = (layer) => button("button.plain", () => show(layer), nameOf(layer));
  const columns = [
    { title: "Layer", kind: "wide", cell: link },
    { title: "Op", cell: opOf },
    { title: "Precision", cell: (layer) => precisionTag(layer.precision) },
    { title: "SNR alone", cell: (layer) => meter(snrText(layer.harm_snr_db), noiseBesideWorst(layer), "noise") },
    harmful.some((layer) => layer.fix_for_shell) && { title: "Fix", kind: "wide", cell: fixCell },
  ];
  return section("harm", "Most harmful layers",
                 "The SNR of the model's outputs with only this layer's error. A longer bar is more noise.",
                 table(columns, harmful.slice(0, MOST_HARMFUL)));
}

/** Gives the section, which starts with the worst layer that has a range, and a function that turns to another. */
function distributionView(layers) {
  const measured = layers.filter((layer) => layer.distribution);
  if (measured.length === 0) return [null, () => {}];
  const options = measured.map((layer) => el("option", `${shortened(layer.name, 90)} (${shortened(layer.op, 30)})`));
  const picker = Object.assign(el("select", options), { ariaLabel: "Layer" });
  const holder = el("div");
  const view = section("distribution", "Distribution", "A layer's float output, and the range of its quantizer.",
                       picker, holder);
  const turnTo = (layer) => {
    picker.selectedIndex = measured.indexOf(layer);
    fill(holder, histogram(layer.distribution, layer.range, 210));
  };
  picker.onchange = () => turnTo(measured[picker.selectedIndex]);
  const harm = (layer) => (layer.range ? (layer.harm_snr_db ?? IDENTICAL_DB) : Infinity);
  turnTo(measured.reduce((worst, layer) => (harm(layer) < harm(worst) ? layer : worst)));
  const show = (layer) => {
    if (!layer.distribution) return;
    turnTo(layer);
    view.scrollIntoView({ block: "nearest" });
  };
  return [view, show];
}

function layerSections({ layers }) {
  const [distribution, show] = distributionView(layers);
  const plots = [depthSection(layers, show), distribution].filter(Boolean);
  return [plots.length > 0 && el("div.pair", plots), harmSection(layers, show)];
}
