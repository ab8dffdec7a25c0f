// A click on a column's heading sorts by it: numbers from the highest, and text from A. A second click reverses that.
for (const heading of document.querySelectorAll("table.sortable thead th")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  heading.append(button);
  button.addEventListener("click", () => {
    const table = heading.closest("table");
    const isNumber = heading.classList.contains("number");
    const isDescending = heading.ariaSort ? heading.ariaSort === "ascending" : isNumber;
    const compare = (first, second) => {
      const cells = [first, second].map((row) => row.cells[heading.cellIndex]);
      if (!isNumber) return cells[0].textContent.trim().localeCompare(cells[1].textContent.trim());
      const [a, b] = cells.map(({ dataset }) => ({ inf: Infinity, nan: -Infinity })[dataset.value] ?? Number(dataset.value));
      return (a > b) - (a < b);
    };
    for (const other of table.querySelectorAll("thead th")) other.ariaSort = null;
    heading.ariaSort = isDescending ? "descending" : "ascending";
    table.tBodies[0].append(...[...table.tBodies[0].rows].sort((a, b) => (isDescending ? compare(b, a) : compare(a, b))));
  });
}

// The search box hides every listed set or rule that lacks one of the typed words.
for (const search of document.querySelectorAll(".search")) {
  const rows = [...document.querySelectorAll("table.sets tbody tr, table.rules tbody tr")];
  const texts = rows.map((row) => [...row.querySelectorAll(".item")].map((item) => item.textContent).join(" ").toLowerCase());
  search.hidden = false;
  search.addEventListener("input", ({ target }) => {
    const words = target.value.toLowerCase().split(/\s+/).filter(Boolean);
    rows.forEach((row, index) => (row.hidden = !words.every((word) => texts[index].includes(word))));
    const matchCount = rows.filter((row) => !row.hidden).length;
    search.querySelector("output").value = words.length ? `${matchCount} of the ${rows.length} listed` : "";
  });
}
