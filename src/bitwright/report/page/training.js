// The curves of a training run.

/** Each of `curves` has the `field` of an epoch, a `tone`, and a `label` for the legend. */
function epochChart({ epochs, best_epoch: best }, title, text, curves) {
  const lines = curves.map(({ field, tone, label }) =>
    epochs.filter((epoch) => epoch[field] != null).map((epoch) => (
      { x: epoch.number, y: epoch[field], tone, text: `Epoch ${epoch.number}, ${label}: ${text(epoch[field])}` })));
  const points = lines.flat();
  if (points.length === 0) return null;
  const values = points.map((point) => point.y);
  const across = { title: "Epoch", range: extent(epochs.map((epoch) => epoch.number), 0.03), whole: true };
  const up = { title, range: text === snrText ? snrExtent(values) : extent(values, 0.12) };
  return chart({ across, up, points, height: 210 }, (plot) => [
    plot.rule("x", best, "good", "kept"),
    lines.map((line, i) => plot.curve(line, curves[i].tone)),
    points.map((point) => plot.dot(point, epochs.length > 40 ? 1.5 : 3)),
  ]);
}

function trainingSection({ training }) {
  if (!training?.epochs.length) return null;
  const heldOut = (field) => ({ field, tone: "accent", label: "held out" });
  const losses = [{ field: "loss", tone: "second", label: "training samples" }, heldOut("held_out_loss")];
  const charts = [
    epochChart(training, "Loss", numberText, losses),
    epochChart(training, "SNR, dB", snrText, [heldOut("snr_db")]),
    epochChart(training, "Accuracy, %", percentText, [heldOut("accuracy")]) ??
      epochChart(training, "Flips, %", percentText, [heldOut("flips")]),
  ];
  return section("training", "Training", `Epoch ${training.best_epoch} was kept. Epoch 0 is the model before training.`,
                 el("div.pair", charts), legend(losses.map(({ tone, label }) => [tone, label])));
}
