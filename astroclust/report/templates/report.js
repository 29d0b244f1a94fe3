// What every page does. It runs after listing.js and plots.js.
"use strict";

let toastTimer;
function toast(text) {
  one("#toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (one("#toast").textContent = ""), 5000);
}

async function copy(code) {
  try {
    await navigator.clipboard.writeText(code.textContent);
    toast(`Copied: ${code.textContent}`);
  } catch {
    getSelection().selectAllChildren(code);
    toast("The browser would not copy the command. It is selected: copy it by hand.");
  }
}

function startTabs(tabs) {
  const buttons = all("button", tabs);
  const views = all(".view", tabs.closest("figure"));
  tabs.addEventListener("click", ({ target }) => {
    if (!buttons.includes(target)) return;
    buttons.forEach((button, index) => {
      button.setAttribute("aria-pressed", button === target);
      views[index].hidden = button !== target;
    });
  });
}

// A finger has no other way to point than to tap, so a tap shows the command but copies nothing.
function offerCentre({ detail: { ra, dec, pointerType, source } }) {
  const centre = one("#centre");
  if (!centre) return;
  one("b", centre).textContent = `--center ${ra} ${dec}`;
  centre.hidden = false;
  if (pointerType !== "touch" && source === "plot") copy(one("code", centre));
}

// A web server lets browsers keep pages, so a page asks it whether the report was written anew.
async function leaveIfOutdated() {
  const { edition, check } = document.body.dataset;
  if (!check || !location.protocol.startsWith("http")) return;
  const reply = await fetch(check, { cache: "no-store" }).catch(() => null);
  const latest = reply?.ok ? await reply.text() : edition;
  if (/^\w+$/.test(latest) && latest !== edition && location.search !== `?v=${latest}`) {
    location.replace(`?v=${latest}${location.hash}`);
  }
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input:not([type=checkbox]), select, textarea")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const control = {
    ArrowLeft: one("#previous"),
    k: one("#previous"),
    ArrowRight: one("#next"),
    j: one("#next"),
    i: one("#index"),
    c: one('.tabs [aria-pressed="true"] + button') ?? one(".tabs button"),
    "+": one('[data-zoom="2"]'),
    "=": one('[data-zoom="2"]'),
    "-": one('[data-zoom="0.5"]'),
    0: one('[data-zoom="0"]'),
    "/": one("[type=search]"),
  }[event.key] ?? all("[data-key]").find((button) => button.dataset.key === event.key);
  if (!control) return;
  event.preventDefault();
  if (control.matches("input")) control.focus();
  else control.click();
}

// To be called again after the page's <main> has been replaced.
function startPage() {
  all(".sortable th").forEach(makeSortable);
  all(".tabs").forEach(startTabs);
  for (const command of all(".command")) {
    one("button", command).addEventListener("click", () => copy(one("code", command)));
  }
  if (one("#listing") && one("#filters")) startIndex(one("#filters"), one("#listing"));
  if (one("#place")) followIndex();
  if (one("[data-pointed]")) startPlots(one("[data-pointed]"));
}

startPage();
document.addEventListener("keydown", onKey);
document.addEventListener("galaxypick", offerCentre);
leaveIfOutdated();
