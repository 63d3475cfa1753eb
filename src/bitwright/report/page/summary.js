// The top of the page: the verdict, size, speed and each output's error.

function verdictOf(report) {
  if (report.verdict === "fail") return el("span.verdict.bad", "Fail");
  return report.runtime ? el("span.verdict.good", "Pass") : el("span.verdict.neutral", "Not run");
}

function pageHeader(report) {
  const { model, precision, target, runtime } = report;
  const ran = runtime?.startsWith("simulated") ? runtime : `run on ${runtime}`;
  return el(
    "header",
    el("p.faint", "bitwright report"),
    el("div.row", el("h1", shortened(model)), verdictOf(report)),
    el("p.faint", joined(target ? `${precision} for ${target}` : "Compared with its reference",
                         runtime ? ran : "not run, so its accuracy is unknown")),
  );
}

function tile(title, figure, detail, tone = "") {
  return el(`div.tile.${tone}`, el("p.faint", title), el("strong", figure), el("p.faint", detail));
}

function changeText(before, after, less, more) {
  if (before > 1.05 * after) return `${(before / after).toFixed(1)}× ${less}`;
  return after > 1.05 * before ? `${(after / before).toFixed(1)}× ${more}` : "About the same";
}

function sizeTile({ before, after }) {
  if (!(before > 0 && after > 0)) return null;
  return tile("Size", changeText(before, after, "smaller", "larger"), `${sizeText(before)} → ${sizeText(after)}`);
}

function footprintTile(footprint) {
  return footprint && tile("Flash", sizeText(footprint.flash), `peak activation memory ${sizeText(footprint.activations)}`);
}

function speedTile(speed, runtime) {
  if (!(speed?.before_ms > 0 && speed.after_ms > 0)) return null;
  const { before_ms: before, after_ms: after } = speed;
  const title = runtime?.endsWith("CUDA") ? "Speed on the GPU" : "Speed on one thread";
  return tile(title, changeText(before, after, "faster", "slower"),
              `${timeText(before)} → ${timeText(after)}`, after > 1.05 * before ? "warn" : "");
}

function errorTile(outputs) {
  const judged = outputs.filter((output) => output.has_signal && !output.discrete);
  if (judged.length === 0) return null;
  const worst = judged.reduce((a, b) => (b.worst_slice_snr_db < a.worst_slice_snr_db ? b : a));
  const db = worst.worst_slice_snr_db;
  const where = outputs.length > 1 ? shortened(worst.name, 24) : "the output";
  return tile("Lowest SNR", snrText(db), `of ${where} ${worst.worst_slice ?? ""}`, snrTone(db));
}

function languageTiles(language) {
  if (!language) return null;
  const { tokens, perplexity_before: before, perplexity_after: after, kl_divergence: divergence, decoding } = language;
  return [
    before != null && tile("Perplexity", numberText(after), `${numberText(before)} in float`),
    tokens > 0 && tile("KL divergence", numberText(divergence, 3), `on ${counted(tokens, "token")}`),
    decoding && tile("KL divergence in decoding", numberText(decoding.kl_divergence, 3),
                     `${counted(decoding.steps, "step")} through the cache; ` +
                     `${numberText(decoding.prompt_kl_divergence, 3)} as one prompt`),
  ];
}

function samplesTile(report) {
  if (report.samples === 0) return null;
  const uses = [
    [report.training?.samples, "train"],
    [report.calibration_samples, "calibrate"],
    [report.evaluation_samples, "check"],
  ];
  const detail = uses.filter(([count]) => count > 0).map(([count, use]) => [countText(count), "to", use]);
  return tile("Samples", countText(report.samples), detail.map((words) => words.join("\u00a0")).join(", "));
}

function summaryTiles(report) {
  const { size, footprint, speed, runtime, outputs } = report;
  return el("div.tiles", sizeTile(size), footprintTile(footprint), speedTile(speed, runtime), errorTile(outputs),
            languageTiles(report.language), samplesTile(report));
}

function outputsSection({ outputs }) {
  if (outputs.length === 0) return null;
  const FULL_BAR_DB = 50;
  const snrMeter = (db) => meter(snrText(db), db / FULL_BAR_DB, snrTone(db));
  const whole = (output) => {
    if (output.finite && !output.has_signal) return "no signal";
    return output.discrete ? "integers" : snrMeter(output.snr_db);
  };
  const hasSlices = anyHas(outputs, "worst_slice");
  const columns = [
    { title: "Output", kind: "wide", cell: nameOf },
    { title: "SNR", cell: whole },
    hasSlices && { title: "Worst slice", cell: (own) => (own.worst_slice ? snrMeter(own.worst_slice_snr_db) : ABSENT) },
    hasSlices && { title: "At", cell: (own) => el("code", own.worst_slice) },
    anyHas(outputs, "flips") && { title: "Flips", kind: "number", cell: (own) => percentText(own.flips) },
  ];
  let explanation = "SNR is the signal-to-noise ratio against the float model; 6 dB more is half the error.";
  if (anyHas(outputs, "flips")) explanation += " Flips are answers that changed.";
  return section("outputs", "Outputs", explanation, table(columns, outputs));
}

function portsSection({ quantized_ports: ports }) {
  if (ports.length === 0) return null;
  const FLOAT_DIGITS = 9; // enough to give a float32 back exactly
  const columns = [
    { title: "Name", kind: "wide", cell: nameOf },
    { title: "Type", cell: (port) => port.type },
    { title: "Shape", cell: (port) => el("code", port.shape) },
    { title: "Scale", kind: "number", cell: (port) => numberText(port.scale, FLOAT_DIGITS) },
    { title: "Zero point", kind: "number", cell: (port) => String(port.zero_point ?? ABSENT) },
  ];
  return section("ports", "Integer inputs and outputs", "real value = scale × (integer − zero point)",
                 table(columns, ports));
}

function notesSection({ notes }) {
  return notes.length > 0 && section("notes", "Notes", "", el("ul.notes", notes.map((note) => el("li", note))));
}
