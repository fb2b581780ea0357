const table = document.getElementById("sources");
const collator = new Intl.Collator(undefined, { numeric: true });

function sortBy(header) {
  const direction = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const numeric = header.classList.contains("number");
  const keyed = Array.from(table.tBodies[0].rows, (row) => [row.cells[header.cellIndex].textContent, row]);
  // Empty cells come last in either direction.
  keyed.sort(([a], [b]) => (a === "" || b === "" ? !a - !b : direction * (numeric ? a - b : collator.compare(a, b))));
  table.tBodies[0].append(...keyed.map(([, row]) => row));
  for (const other of table.tHead.rows[0].cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
}

for (const button of table.querySelectorAll("th button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}
