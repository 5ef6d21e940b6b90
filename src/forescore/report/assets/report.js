// Search and expand long tables.
for (const figure of document.querySelectorAll(".table.collapsed")) {
  const rows = [...figure.querySelectorAll("tbody tr")];
  const [search, moreButton, counter] = ["input", "button", "output"].map((tag) => figure.querySelector(tag));
  let rowLimit = Number(counter.value);
  const updateRows = () => {
    const query = search.value.trim().toLowerCase();
    const matches = rows.filter((row) => [...row.cells].some((cell) => cell.textContent.toLowerCase().includes(query)));
    const visibleRows = new Set(matches.slice(0, rowLimit));
    rows.forEach((row) => { row.hidden = !visibleRows.has(row); });
    counter.value = visibleRows.size.toLocaleString("en");
    moreButton.hidden = visibleRows.size === matches.length;
  };
  search.addEventListener("input", updateRows);
  moreButton.addEventListener("click", () => {
    rowLimit *= 10;
    updateRows();
  });
}

const detailsElements = [...document.querySelectorAll("details.more")];
document.querySelector("#expand-all")?.addEventListener("change", ({ target }) => {
  detailsElements.forEach((details) => { details.open = target.checked; });
});

// Every chart is printed. Collapsed tables are printed only if the reader expanded them.
addEventListener("beforeprint", () => {
  const closed = detailsElements.filter((details) => !details.open);
  const setExpanded = (isExpanded) => closed.forEach((details) => { details.open = details.classList.toggle("print-expanded", isExpanded); });
  setExpanded(true);
  addEventListener("afterprint", () => setExpanded(false), { once: true });
});
