// Charts in SVG, drawn again whenever their width changes, so that their text keeps its size.

function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

/** The least and the greatest of those that are numbers, drawn apart by `margin` of their distance. */
function extent(values, margin = 0) {
  const numbers = values.filter(Number.isFinite).sort((a, b) => a - b);
  const [low, high] = [numbers[0] ?? 0, numbers.at(-1) ?? 1];
  const room = high > low ? (high - low) * margin : Math.abs(low) / 10 || 1;
  return [low - room, high + room];
}

/** The same for ratios in dB. "Identical" and "not finite" would flatten the rest, and are drawn at the edge. */
function snrExtent(values) {
  return extent(values.filter((db) => db != null && Math.abs(db) < IDENTICAL_DB / 2), 0.12);
}

/** At most about `most` round values. */
function ticks({ range: [low, high], whole }, most) {
  const least = Math.max((high - low) / most, whole ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return fill(element, children);
}

/** Makes shapes from values in the units of two axes. An axis has a `range` and a `title`, and may have a `text`. */
class Plot {
  constructor(across, up, width, height) {
    Object.assign(this, { across, up, left: 52, right: width - 14, top: 26, bottom: height - 40 });
  }

  x(value) {
    const [low, high] = this.across.range;
    return this.left + clamp((value - low) / (high - low), 0, 1) * (this.right - this.left);
  }

  y(value) {
    const [low, high] = this.up.range;
    return this.bottom - clamp((value - low) / (high - low), 0, 1) * (this.bottom - this.top);
  }

  axes() {
    const { across, up, left, right, bottom } = this;
    const text = (x, y, anchor, words) => shape("text", { x, y, "text-anchor": anchor }, words);
    const tickText = (axis, value) => (axis.text ?? numberText)(value);
    const line = (y) => shape("line", { class: "grid", x1: left, x2: right, y1: y, y2: y });
    return [
      ticks(up, 6).map((value) => [line(this.y(value)), text(left - 8, this.y(value) + 4, "end", tickText(up, value))]),
      line(bottom),
      ticks(across, (right - left) / 55).map((at) => text(this.x(at), bottom + 17, "middle", tickText(across, at))),
      text(0, 12, "start", up.title),
      text((left + right) / 2, bottom + 35, "middle", across.title),
    ];
  }

  curve(points, tone) {
    const corners = points.map(({ x, y }) => [this.x(x), this.y(y)]);
    return shape("polyline", { class: `curve ${tone}`, points: corners.join(" ") });
  }

  dot({ x, y, tone = "" }, r = 3, kind = "dot") {
    return shape("circle", { class: `${kind} ${tone}`, cx: this.x(x), cy: this.y(y), r });
  }

  /** From `from` to `to` across, and from the bottom up to `value`. */
  box(from, to, value, kind, gap = 0) {
    const [x, y] = [this.x(from), this.y(value)];
    return shape("rect", { class: kind, x, y, width: Math.max(this.x(to) - x - gap, 1), height: this.bottom - y });
  }

  /** A dashed line where the axis "x" or "y" has `value`; nothing if that is out of its range. */
  rule(axis, value, tone, label) {
    const [low, high] = (axis === "x" ? this.across : this.up).range;
    if (value == null || value < low || value > high) return null;
    const [x1, x2] = axis === "x" ? [this.x(value), this.x(value)] : [this.left, this.right];
    const [y1, y2] = axis === "x" ? [this.top, this.bottom] : [this.y(value), this.y(value)];
    const middle = (this.left + this.right) / 2;
    const beside = x1 > middle ? { x: x1 - 5, "text-anchor": "end" } : { x: x1 + 5 };
    const place = axis === "x" ? { ...beside, y: y1 + 12 } : { x: middle, y: y1 - 5, "text-anchor": "middle" };
    return [
      shape("line", { class: `rule ${tone}`, x1, x2, y1, y2 }),
      shape("text", { class: `label ${tone}`, ...place }, label),
    ];
  }

  nearest(points, x, y) {
    const distance = (point) => Math.hypot(this.x(point.x) - x, (this.y(point.y) - y) / 4);
    return points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
  }
}

/** `draw` gives the shapes for a Plot. The caption tells the `text` of the one of `points` that is pointed at. */
function chart({ across, up, height = 230, caption, points = [], pick }, draw) {
  const svg = shape("svg", { height, role: "img", "aria-label": `${up.title} by ${across.title}` });
  const marker = shape("g", {});
  const readout = el("figcaption", caption);
  const figure = el("figure", svg, readout);
  const plot = () => new Plot(across, up, figure.clientWidth, height);
  new ResizeObserver(() => fill(svg, figure.clientWidth > 0 && [plot().axes(), draw(plot()), marker])).observe(svg);
  if (points.length === 0) return figure;

  const pointedAt = (event) => {
    const { left, top } = svg.getBoundingClientRect();
    return plot().nearest(points, event.clientX - left, event.clientY - top);
  };
  svg.onpointermove = svg.onpointerdown = (event) => {
    const point = pointedAt(event);
    fill(marker, plot().dot(point, 6, "ring"));
    fill(readout, point.text);
  };
  svg.onpointerleave = (event) => {
    if (event.pointerType !== "mouse") return; // A finger leaves as soon as it is lifted.
    fill(marker);
    fill(readout, caption);
  };
  if (pick) svg.onclick = (event) => pick(pointedAt(event));
  return figure;
}

/** Counts on a logarithmic axis, on which a few outliers still show. `held` is a quantizer's range, if there is one. */
function histogram({ min, max, counts }, held, height) {
  const across = { title: "Value", range: extent([min, max, held?.min, held?.max], 0.02) };
  const width = (max - min) / counts.length;
  const total = counts.reduce((sum, count) => sum + count, 0);
  const points = counts.flatMap((count, i) => {
    const [from, to] = [min + i * width, min + (i + 1) * width];
    const percent = (100 * count) / total;
    const text = `${numberText(percent, 2)}% of the values lie from ${numberText(from)} to ${numberText(to)}`;
    const isClipped = held && (from > held.max || to < held.min);
    return count > 0 ? [{ from, to, x: (from + to) / 2, y: Math.log10(percent), percent, text, isClipped }] : [];
  });
  const [low, high] = extent(points.map((point) => point.y));
  const up = {
    title: "Share of values, %",
    range: [Math.floor(low - 0.3), high + (high - low) * 0.15 + 0.2],
    whole: true,
    text: (power) => numberText(10 ** power),
  };
  let caption = `Values from ${numberText(min)} to ${numberText(max)}.`;
  if (held) caption += ` The quantizer holds ${numberText(held.min)} to ${numberText(held.max)}.`;
  const clipped = points.reduce((sum, point) => sum + (point.isClipped ? point.percent : 0), 0);
  if (clipped > 0) caption += ` At least ${numberText(clipped, 2)}% are clipped.`;
  return chart({ across, up, height, points, caption }, (plot) => [
    held && plot.box(held.min, held.max, Infinity, "band good"),
    points.map((bin) => plot.box(bin.from, bin.to, bin.y, `bin ${bin.isClipped ? "bad" : "accent"}`, 1)),
    held && [held.min, held.max].map((end) => plot.rule("x", end, "good", numberText(end, 3))),
  ]);
}
