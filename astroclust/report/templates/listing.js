// Tables that sort, and the index's filters.
"use strict";

const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// The index shows this many rows at first, and as many again each time its end comes into view.
const ROWS_AT_ONCE = 200;

// The index leaves its filters and order here for the sheets. Without storage, as when a
// browser forbids it for files, the sheets keep the order that they were written in.
function stored(value) {
  const key = `astroclust ${document.body.dataset.edition}`;
  try {
    if (value) sessionStorage.setItem(key, JSON.stringify(value));
    return JSON.parse(sessionStorage.getItem(key));
  } catch {
    return null;
  }
}

function sorted(rows, heading) {
  const byText = new Intl.Collator(undefined, { numeric: true }).compare;
  const isNumber = "number" in heading.dataset;
  const sign = heading.getAttribute("aria-sort") === "ascending" ? 1 : -1;
  const keyed = rows.map((row) => {
    const text = row.cells[heading.cellIndex].textContent.trim();
    const key = isNumber ? parseFloat(text.replace("≤", "")) : text;
    return { row, key, unknown: isNumber ? Number.isNaN(key) : !text };
  });
  keyed.sort((a, b) =>
    a.unknown || b.unknown
      ? a.unknown - b.unknown
      : sign * (isNumber ? a.key - b.key : byText(a.key, b.key)),
  );
  return keyed.map(({ row }) => row);
}

function markSorted(heading, direction) {
  for (const other of all("th", heading.closest("table"))) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction);
}

function makeSortable(heading) {
  const table = heading.closest("table");
  function flip() {
    const ascending = heading.getAttribute("aria-sort") === "ascending";
    markSorted(heading, ascending ? "descending" : "ascending");
    // The index sorts for itself, since most of its rows may not be in the table.
    if (table.dispatchEvent(new Event("sort", { cancelable: true }))) {
      table.tBodies[0].replaceChildren(...sorted([...table.tBodies[0].rows], heading));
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
  let rows = [...body.rows];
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
    const sheets = passing.map((row) => one("a", row).getAttribute("href").split("/").pop());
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
    rows = sorted(rows, one("[aria-sort]", table));
    update();
  }

  function start() {
    const rest = document.createElement("template");
    rest.innerHTML = one("#rest")?.textContent ?? "";
    rows = rows.concat(all("tr", rest.content));
    form.addEventListener("input", update);
    // The fields are cleared only after this event.
    form.addEventListener("reset", () => setTimeout(update));
    table.addEventListener("sort", (event) => (event.preventDefault(), sort()));
    more.addEventListener("click", showMore);
    new IntersectionObserver(([end]) => end.isIntersecting && showMore()).observe(more);
    sort();
  }

  const before = stored();
  if (before) {
    fields.forEach((field, index) => (field.value = before.values[index]));
    doubtful.checked = before.doubtful;
    markSorted(all("th", table)[before.column], before.direction);
  }
  form.addEventListener("submit", (event) => event.preventDefault());
  text.addEventListener("keydown", (event) => {
    if (event.key === "Enter") one("#next").click();
    if (event.key === "Escape") form.reset();
  });
  // The first rows are painted before the others are read.
  if (one("#rest")) requestAnimationFrame(() => setTimeout(start));
  else start();
}

function followIndex() {
  const sheets = stored()?.sheets ?? [];
  const here = location.pathname.split("/").pop();
  const place = sheets.findIndex((sheet) => sheet.split("?")[0] === here);
  if (place < 0) return;
  link(one("#previous"), sheets[place - 1]);
  link(one("#next"), sheets[place + 1]);
  one("#place").textContent = `${place + 1} of ${sheets.length}`;
}
