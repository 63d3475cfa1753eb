// Draws the report that the page holds as JSON. The build joins this folder's scripts into one.

addEventListener("DOMContentLoaded", () => {
  const report = JSON.parse(document.getElementById("report").textContent);
  const sections = [
    outputsSection,
    layerSections,
    searchSection,
    trainingSection,
    inputsSection,
    portsSection,
    notesSection,
    nodesSection,
  ];
  document.title = `${visible(shortened(report.model))} · bitwright`;
  document.body.append(
    pageHeader(report),
    el("main", findings(report.failures, report.warnings), summaryTiles(report), sections.map((draw) => draw(report))),
  );
});
