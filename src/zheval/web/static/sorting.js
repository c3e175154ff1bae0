// Sorts a [data-sortable] table by its cells' data-value. Cells without one stay last.
function sort(table, heading) {
  const reversed = { ascending: "descending", descending: "ascending" }[heading.ariaSort];
  const order = reversed ?? heading.dataset.first ?? "descending";
  for (const other of heading.parentElement.cells) other.ariaSort = other === heading ? order : null;
  const value = (row) => row.cells[heading.cellIndex].dataset.value;
  const compare = (a, b) => (heading.cellIndex ? a - b : a.localeCompare(b, "zh", { numeric: true }));
  const sign = order === "ascending" ? 1 : -1;
  const rows = [...table.tBodies[0].rows];
  const known = rows.filter(value).sort((a, b) => sign * compare(value(a), value(b)));
  table.tBodies[0].append(...known, ...rows.filter((row) => !value(row)));
}

for (const table of document.querySelectorAll("[data-sortable]")) {
  for (const heading of table.tHead.rows[0].cells) {
    heading.addEventListener("click", () => sort(table, heading));
  }
}
