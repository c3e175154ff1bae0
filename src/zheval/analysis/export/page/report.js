for (const chart of document.querySelectorAll("[data-figure]")) {
  const { data, layout } = JSON.parse(chart.dataset.figure);
  chart.style.height = `${layout.height}px`;
  Plotly.newPlot(chart, data, layout, { displayModeBar: false, responsive: true });
}

// Where no script runs, as in a mail program's preview, the tables stay open in the charts' place.
for (const table of document.querySelectorAll("details.figures")) table.open = false;
