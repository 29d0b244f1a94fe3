// A sheet's plots: pointing at galaxies, and the map's zoom and layers.
"use strict";

// How far from a galaxy the pointer may be, in pixels, and how far it may slip during a click.
const REACH = { mouse: 14, pen: 14, touch: 24 };
const SLIP = 5;
const MOST_ZOOM = 32;

function svgElement(name, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

// Where each galaxy is drawn in a plot, by its row.
function placesIn(plot) {
  if (plot.places) return plot.places;
  plot.places = new Map();
  for (const path of all("[data-rows]", plot)) {
    const rows = path.dataset.rows.split(" ").map(Number);
    [...path.getAttribute("d").matchAll(/M(-?[\d.]+) (-?[\d.]+)/g)].forEach(([, x, y], index) => {
      if (rows[index] >= 0) plot.places.set(rows[index], { x: +x, y: +y });
    });
  }
  for (const { dataset, cx, cy } of all("circle[data-row]", plot)) {
    plot.places.set(+dataset.row, { x: cx.baseVal.value, y: cy.baseVal.value });
  }
  return plot.places;
}

// The pointer in the marks' own units, and how many of those make a pixel.
function pointerIn(plot, { clientX, clientY }) {
  const frame = one(".frame", plot).getBBox();
  const view = one(".marks", plot).viewBox.baseVal;
  const toPlot = plot.getScreenCTM().inverse();
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(toPlot);
  const k = view.width / frame.width;
  const inside = x >= 0 && y >= 0 && x <= frame.width && y <= frame.height;
  return { x: view.x + k * x, y: view.y + k * y, perPixel: k * toPlot.a, inside };
}

function rowNear(plot, event) {
  if (event.target.dataset.row) return +event.target.dataset.row;
  const pointer = pointerIn(plot, event);
  let [nearest, least] = [null, (REACH[event.pointerType] ?? REACH.mouse) * pointer.perPixel];
  for (const [row, { x, y }] of placesIn(plot)) {
    const distance = Math.hypot(x - pointer.x, y - pointer.y);
    if (distance < least) [nearest, least] = [row, distance];
  }
  return nearest;
}

// Picking a galaxy fires "galaxypick" on the document.
function startPlots(panels) {
  const plots = all(".plot", panels);
  const tableRows = all("#galaxies tbody tr");
  const headings = all("#galaxies th").map((heading) => heading.textContent);
  const pointed = JSON.parse(panels.dataset.pointed);
  const tip = one("#tip");
  tip.hidden = true;

  // Pairs of a name and a value, starting with the id, RA and Dec.
  function valuesOf(row) {
    if (row < tableRows.length) {
      return [...tableRows[row].cells].map((cell, at) => [headings[at], cell.textContent.trim()]);
    }
    const at = pointed.rows.indexOf(row);
    const values = pointed.columns.map(([name, texts]) => [name, texts.split(" ")[at]]);
    return [["galaxy", pointed.ids[at]], ...values];
  }

  function light(row) {
    for (const ring of all("circle.lit")) ring.remove();
    one("tr.lit")?.classList.remove("lit");
    tableRows[row]?.classList.add("lit");
    for (const plot of plots) {
      const place = placesIn(plot).get(row);
      const marks = one(".marks", plot);
      const r = 22 * Math.sqrt(marks.style.getPropertyValue("--k") || 1);
      if (place) marks.append(svgElement("circle", { class: "lit", cx: place.x, cy: place.y, r }));
    }
  }

  function point(plot, event) {
    const row = rowNear(plot, event);
    light(row);
    plot.classList.toggle("pointing", row !== null);
    tip.hidden = row === null;
    if (tip.hidden) return;
    const known = valuesOf(row).filter(([, value]) => value && value !== "–");
    tip.textContent = known.map((pair) => pair.join(": ")).join("\n");
    const left = Math.min(event.clientX + 16, innerWidth - tip.offsetWidth - 20);
    tip.style.left = `${Math.max(left, 0)}px`;
    // It keeps clear of a bar of buttons at the foot of the window.
    const floor = one("#ballot")?.getBoundingClientRect().top ?? innerHeight;
    const fitsBelow = event.clientY + 20 + tip.offsetHeight <= floor;
    const top = fitsBelow ? event.clientY + 16 : Math.min(event.clientY - 16, floor - 4) - tip.offsetHeight;
    tip.style.top = `${Math.max(top, 0)}px`;
  }

  function pick(row, { pointerType }, source) {
    const [id, ra, dec] = valuesOf(row).map(([, value]) => value);
    const detail = { id, ra: Number(ra), dec: Number(dec), pointerType, source };
    document.dispatchEvent(new CustomEvent("galaxypick", { detail }));
  }

  for (const plot of plots) {
    let pointerType;
    plot.addEventListener("pointerdown", (event) => (pointerType = event.pointerType));
    plot.addEventListener("pointermove", (event) => event.buttons || point(plot, event));
    plot.addEventListener("pointerleave", () => (light(null), (tip.hidden = true)));
    plot.addEventListener("click", ({ target, clientX, clientY }) => {
      const event = { target, clientX, clientY, pointerType };
      const row = plot.dragged ? null : rowNear(plot, event);
      if (row !== null) pick(row, event, "plot");
      point(plot, event);
    });
    if (plot.matches(".map")) startMap(plot);
  }
  tableRows.forEach((tableRow, row) => {
    tableRow.addEventListener("pointerenter", () => light(row));
    tableRow.addEventListener("click", (event) => (light(row), pick(row, event, "table")));
  });
  window.onscroll = () => (tip.hidden = true);
}

function startMap(plot) {
  const figure = plot.closest("figure");
  const marks = one(".marks", plot);
  const view = marks.viewBox.baseVal;
  const side = view.width;

  function drawTicks() {
    const perUnit = side / (2 * plot.dataset.half);
    const least = view.width / perUnit / 7;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
    const [path, labels] = [[], []];
    // East and north both fall as the marks' x and y rise.
    for (const [start, across] of [[view.x, true], [view.y, false]]) {
      for (let n = Math.floor((side / 2 - start) / perUnit / step); ; n--) {
        const at = ((side / 2 - n * step * perUnit - start) * side) / view.width;
        if (at > side) break;
        path.push(across ? `M${at} ${side}v9` : `M0 ${at}h-9`);
        const place = across ? { x: at, y: side + 36 } : { class: "up", x: -15, y: at + 8 };
        labels.push(svgElement("text", place));
        labels.at(-1).textContent = String(+(n * step).toPrecision(6)).replace("-", "−");
      }
    }
    const ticks = svgElement("path", { class: "frame", d: path.join("") });
    one(".ticks", plot).replaceChildren(ticks, ...labels);
  }

  function show(x, y, width) {
    const within = (start) => Math.min(Math.max(start, 0), side - width);
    marks.setAttribute("viewBox", `${within(x)} ${within(y)} ${width} ${width}`);
    marks.style.setProperty("--k", width / side);
    plot.classList.toggle("zoomed", width < side);
    drawTicks();
  }

  function zoom(factor, { x, y } = { x: view.x + view.width / 2, y: view.y + view.width / 2 }) {
    const width = Math.min(Math.max(view.width / factor, side / MOST_ZOOM), side);
    const k = width / view.width;
    show(x - k * (x - view.x), y - k * (y - view.y), width);
  }

  for (const button of all("[data-zoom]", figure)) {
    button.addEventListener("click", () => zoom(+button.dataset.zoom));
  }
  plot.addEventListener("wheel", (event) => {
    const pointer = pointerIn(plot, event);
    // With the whole map in view, a turn outwards scrolls the page.
    if (!pointer.inside || (event.deltaY >= 0 && view.width === side)) return;
    event.preventDefault();
    zoom(Math.exp(-Math.max(-0.4, Math.min(event.deltaY / 150, 0.4))), pointer);
  }, { passive: false });

  let grabbed;
  plot.addEventListener("pointerdown", (event) => {
    grabbed = { ...pointerIn(plot, event), clientX: event.clientX, clientY: event.clientY };
    plot.dragged = false;
  });
  plot.addEventListener("pointermove", (event) => {
    if (!event.buttons || !grabbed || !event.isPrimary) return;
    const moved = Math.hypot(event.clientX - grabbed.clientX, event.clientY - grabbed.clientY);
    plot.dragged ||= moved > SLIP;
    const { x, y } = pointerIn(plot, event);
    if (plot.dragged) show(view.x + grabbed.x - x, view.y + grabbed.y - y, view.width);
  });

  // The layers that the reader has switched stay so on the next sheet.
  const choices = stored({}, "layers");
  for (const box of all("[data-layer]", figure)) {
    const { layer } = box.dataset;
    const key = plot.matches(".pictured") ? `${layer} on an image` : layer;
    const apply = () => all(`.${layer}`, marks).forEach((mark) => mark.toggleAttribute("hidden", !box.checked));
    box.checked = choices[key] ?? box.checked;
    box.addEventListener("change", () => (apply(), stored({ [key]: box.checked }, "layers")));
    apply();
  }
}
