"use strict";
const all = (root, selector) => [...root.querySelectorAll(selector)];
const sections = all(document, "section");

const tabs = all(document, "nav button");
function showEnv(chosen) {
  sections.forEach((section, i) => section.classList.toggle("away", i !== chosen));
  tabs.forEach((tab, i) => tab.setAttribute("aria-pressed", i === chosen));
}
tabs.forEach((tab, i) => tab.addEventListener("click", () => showEnv(i)));
showEnv(0);

// Numbers sort by value and come before text. Cells without a value stay last either way.
function compare(a, b, sign) {
  const [x, y] = [a, b].map((text) => parseFloat(text.replace(/,/g, "").replace(/^-inf/, "-Infinity")));
  const empty = (text) => text === "" || text === "-";
  return empty(a) - empty(b) || isNaN(x) - isNaN(y)
    || sign * (x - y || a.localeCompare(b, "en", { numeric: true }));
}

for (const button of all(document, ".sortable th button")) {
  button.addEventListener("click", () => {
    const heading = button.parentElement, body = heading.closest("table").tBodies[0];
    const sign = heading.getAttribute("aria-sort") === "descending" ? 1 : -1;
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const text = (row) => row.cells[heading.cellIndex].textContent.trim();
    body.append(...[...body.rows].sort((a, b) => compare(text(a), text(b), sign)));
  });
}

for (const button of all(document, ".save")) {
  const figure = button.closest("figure");
  button.addEventListener("click", () => {
    const svg = figure.querySelector("svg"), copy = svg.cloneNode(true), copies = all(copy, "g");
    all(svg, "g").forEach((part, i) => getComputedStyle(part).display === "none" && copies[i].remove());
    const file = new Blob([new XMLSerializer().serializeToString(copy)], { type: "image/svg+xml" });
    Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: figure.dataset.file }).click();
  });
}

for (const button of all(document, ".copy")) {
  button.addEventListener("click", () => {
    const command = button.previousElementSibling;
    getSelection().selectAllChildren(command); // so that it can be copied by hand if this is refused
    navigator.clipboard?.writeText(command.textContent).then(() => (button.textContent = "Copied"), () => {});
  });
}

for (const section of sections) {
  const parts = all(section, 'svg [id^="rank"]'), rows = all(section, ".ranking tbody tr");
  const rankOf = (part) => part.id.match(/\d+/)[0];
  const box = (row) => row.querySelector("input");
  const byRank = Object.fromEntries(rows.map((row) => [row.dataset.rank, row]));

  const hideUnticked = () => parts.forEach((part) => part.classList.toggle("off", !box(byRank[rankOf(part)]).checked));
  rows.forEach((row) => box(row).addEventListener("change", hideUnticked));
  section.querySelector(".ranking thead input").addEventListener("change", ({ target }) => {
    rows.forEach((row) => (box(row).checked = target.checked));
    hideUnticked();
  });
  section.querySelector(".bands")?.addEventListener("change", ({ target }) => section.classList.toggle("no-bands", !target.checked));

  // Pointing at a row or a curve fades the other configurations.
  const single = (rank) => parts.forEach((part) => part.classList.toggle("faint", !!rank && rankOf(part) !== rank));
  function follow(element, rank) {
    element.addEventListener("mouseenter", () => single(rank));
    element.addEventListener("mouseleave", () => single(null));
  }
  rows.forEach((row) => follow(row, row.dataset.rank));
  for (const part of parts) {
    const rank = rankOf(part), title = document.createElementNS(part.namespaceURI, "title");
    title.textContent = `Rank ${rank}: ${byRank[rank].dataset.name}`;
    part.prepend(title);
    follow(part, rank);
  }
}
