// What the model was fed.

const MOST_INPUT_CHARTS = 6;

function inputsSection({ input_ranges: inputs }) {
  if (inputs.length === 0) return null;
  const column = (title, field, text = numberText) => {
    const cell = (input) => (input[field] == null ? ABSENT : text(input[field]));
    return anyHas(inputs, field) && { title, kind: "number", cell };
  };
  const columns = [
    { title: "Input", kind: "wide", cell: nameOf },
    column("Least", "min"),
    column("Greatest", "max"),
    column("Mean", "mean"),
    column("Deviation", "deviation"),
    column("Distinct samples", "distinct_samples", countText),
  ];
  const charts = inputs.filter((input) => input.distribution).slice(0, MOST_INPUT_CHARTS).map(
    (input) => el("div.stack", inputs.length > 1 && el("h3", nameOf(input)), histogram(input.distribution, null, 180)),
  );
  return section("inputs", "Data", "What each input was fed. It should look like what it will get in use.",
                 findings([], [...new Set(inputs.flatMap((input) => input.warnings))]), table(columns, inputs),
                 charts.length > 0 && el("div.pair", charts));
}
