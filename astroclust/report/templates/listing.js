// Tables that sort, and the index's filters.
"use strict";

const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// The index shows this many rows at first, and as many again each time its end comes into view.
const ROWS_AT_ONCE = 200;

// What pages leave for each other, such as the index's filters and order. Without storage, as when a
// browser forbids it for files, the sheets keep the order that they were written in.
function stored(changes = {}, name = document.body.dataset.edition) {
  try {
    const values = { ...JSON.parse(sessionStorage.getItem(`astroclust ${name}`)), ...changes };
    sessionStorage.setItem(`astroclust ${name}`, JSON.stringify(values));
    return values;
  } catch {
    return changes;
  }
}

const sheetOf = (row) => one("a", row).getAttribute("href").split("/").pop();

function returnTo(row) {
  row.classList.add("lit");
  row.scrollIntoView({ block: "center", inline: "start" });
}

// `rows` are in the order that they were written in. A heading's `data-order` lists those that have
// a value, rising; it is empty for the written order. Other columns sort by their text.
function sorted(rows, heading) {
  const { order } = heading.dataset;
  const text = (row) => row.cells[heading.cellIndex].textContent.trim();
  const byText = new Intl.Collator(undefined, { numeric: true }).compare;
  let known = [...rows];
  if (order) known = order.split(" ").map((index) => rows[index]);
  else if (order === undefined) known = rows.filter(text).sort((a, b) => byText(text(a), text(b)));
  if (heading.getAttribute("aria-sort") === "descending") known.reverse();
  return [...new Set([...known, ...rows])];
}

function markSorted(heading, direction) {
  for (const other of all("th", heading.closest("table"))) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction);
}

function makeSortable(heading) {
  const table = heading.closest("table");
  const rows = [...table.tBodies[0].rows];
  function flip() {
    const ascending = heading.getAttribute("aria-sort") === "ascending";
    markSorted(heading, ascending ? "descending" : "ascending");
    // The index sorts for itself, since most of its rows may not be in the table.
    if (table.dispatchEvent(new Event("sort", { cancelable: true }))) {
      table.tBodies[0].replaceChildren(...sorted(rows, heading));
    }
  }
  heading.tabIndex = 0;
  heading.addEventListener("click", flip);
  heading.addEventListener("keydown", (event) => event.key === "Enter" && flip());
}

function link(anchor, address) {
  if (address) anchor.setAttribute("href", address);
  else anchor.removeAttribute("href");
}

function startIndex(form, table) {
  const { text, status, doubtful, low, high } = form.elements;
  const fields = [text, status, low, high];
  const body = table.tBodies[0];
  const more = one("#more");
  let written = [...body.rows];
  let rows = [];
  let passing = [];

  function passes(row) {
    const z = parseFloat(row.dataset.z);
    const sought = text.value.trim().toLowerCase();
    const holds = (cell) => !one(".badge", cell) && cell.textContent.toLowerCase().includes(sought);
    return (
      (!status.value || row.dataset.status === status.value) &&
      (!doubtful.checked || "doubtful" in row.dataset) &&
      (!low.value || z >= low.valueAsNumber) &&
      (!high.value || z <= high.valueAsNumber) &&
      (!sought || all(".text", row).some(holds))
    );
  }

  function showMore() {
    body.append(...passing.slice(body.rows.length, body.rows.length + ROWS_AT_ONCE));
    more.hidden = body.rows.length === passing.length;
  }

  function update() {
    passing = rows.filter(passes);
    body.replaceChildren();
    showMore();
    const sheets = passing.map(sheetOf);
    one("#count").value = `${sheets.length} of ${rows.length}`;
    link(one("#next"), sheets.length && `sheets/${sheets[0]}`);
    const heading = one("[aria-sort]", table);
    stored({
      sheets,
      values: fields.map((field) => field.value),
      doubtful: doubtful.checked,
      column: heading.cellIndex,
      direction: heading.getAttribute("aria-sort"),
    });
  }

  function sort() {
    rows = sorted(written, one("[aria-sort]", table));
    update();
  }

  function start() {
    const rest = document.createElement("template");
    rest.innerHTML = one("#rest")?.textContent ?? "";
    written = written.concat(all("tr", rest.content));
    form.addEventListener("input", update);
    // The fields are cleared only after this event.
    form.addEventListener("reset", () => setTimeout(update));
    table.addEventListener("sort", (event) => (event.preventDefault(), sort()));
    more.addEventListener("click", showMore);
    new IntersectionObserver(([end]) => end.isIntersecting && showMore()).observe(more);
    sort();
    const last = passing.find((row) => sheetOf(row) === before.last);
    while (last && !last.isConnected) showMore();
    if (last) returnTo(last);
  }

  // The very name comes first, then a part of a name, and only then a doubt that mentions it.
  function openSought() {
    const sought = text.value.trim();
    const named = (fits) => passing.find((row) => fits(one(".name", row).textContent.trim()));
    const row =
      named((name) => name === sought) ??
      named((name) => name.toLowerCase() === sought.toLowerCase()) ??
      named((name) => name.toLowerCase().includes(sought.toLowerCase())) ??
      passing[0];
    if (row) location.assign(one("a", row).href);
  }

  const before = stored();
  if (before.values) {
    fields.forEach((field, index) => (field.value = before.values[index]));
    doubtful.checked = before.doubtful;
    markSorted(all("th", table)[before.column], before.direction);
  }
  form.addEventListener("submit", (event) => event.preventDefault());
  text.addEventListener("keydown", (event) => {
    if (event.key === "Enter") openSought();
    if (event.key === "Escape") form.reset();
  });
  // The first rows are painted before the others are read.
  if (one("#rest")) requestAnimationFrame(() => setTimeout(start));
  else start();
}

function followIndex() {
  const sheets = stored().sheets ?? [];
  const here = location.pathname.split("/").pop();
  const place = sheets.findIndex((sheet) => sheet.split("?")[0] === here);
  if (place < 0) return;
  stored({ last: sheets[place] });
  link(one("#previous"), sheets[place - 1]);
  link(one("#next"), sheets[place + 1]);
  one("#place").textContent = `${place + 1} of ${sheets.length}`;
}
