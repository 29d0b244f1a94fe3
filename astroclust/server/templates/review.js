// Sends decisions to the server, and shows the next sheet without loading a new page.
(() => {
  "use strict";

  const byId = (id) => document.getElementById(id);
  // A request that takes longer is announced.
  const SLOW_MS = 700;
  // The usual longest pause within a double click.
  const DOUBLE_CLICK_MS = 500;
  // The sheet that a vote will lead to, fetched while the reviewer looks at this one.
  let ahead = null;
  let busy = false;
  let freshTimer;

  async function request(address, fields) {
    const options = fields && {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(fields),
    };
    const reply = await fetch(address, options).catch(() => {
      throw new Error(
        "The server does not answer, so the last step may not be stored. " +
          "Repeat it when the server is back: no step counts twice.",
      );
    });
    if (!reply.ok) throw new Error(await reply.text());
    return reply;
  }

  async function fetchPage(address) {
    return new DOMParser().parseFromString(await (await request(address)).text(), "text/html");
  }

  function fetchAhead() {
    const address = byId("ballot")?.dataset.after;
    ahead = address ? { address, page: fetchPage(address).catch(() => null) } : null;
  }

  // A copy fetched earlier serves only if nobody has decided on its candidate since.
  async function pageFor({ address, seen }) {
    const page = ahead?.address === address ? await ahead.page : null;
    const shown = page?.getElementById("ballot")?.dataset.seen;
    return shown && String(JSON.parse(shown)) === String(seen) ? page : fetchPage(address);
  }

  async function show(step) {
    if (!byId("ballot") || !step.address.startsWith("/sheets/")) {
      stored({ message: step.message }, "review");
      return leave(step.address);
    }
    const page = await pageFor(step);
    for (const part of ["nav", "main"]) {
      document.querySelector(part).replaceWith(page.querySelector(part));
    }
    document.title = page.title;
    if (step.address !== location.pathname + location.search) {
      history.pushState(null, "", step.address);
      scrollTo(0, 0);
    }
    document.querySelector("#session progress").value = step.voted;
    byId("voted").textContent = step.voted.toLocaleString("en");
    byId("session").dataset.last = JSON.stringify(step.last);
    startPage();
    arrive(step.message);
  }

  function outlastDoubleClick() {
    document.body.classList.add("fresh");
    clearTimeout(freshTimer);
    freshTimer = setTimeout(() => document.body.classList.remove("fresh"), DOUBLE_CLICK_MS);
  }

  function arrive(message) {
    if (message) (toast(message), outlastDoubleClick());
    if (byId("choices")) stored({ listing: location.search }, "review");
    if (byId("last")) returnTo(byId("last"));
    // The index opens as it was left, at this sheet's row.
    const query = new URLSearchParams(stored({}, "review").listing);
    query.set("at", byId("ballot")?.dataset.number ?? "");
    for (const link of all('nav a[href*="index.html"]')) link.href = `/index.html?${query}`;
    fetchAhead();
  }

  // Never resolves, so that no further key counts for the page that is being left.
  function leave(address) {
    location.assign(address);
    return new Promise(() => {});
  }

  function fail(message) {
    byId("failure").textContent = message;
    byId("failure").hidden = false;
  }

  // One step at a time: a key that is pressed early must not decide on a sheet not yet seen.
  async function act(work, slowMessage = "Waiting for the catalog…") {
    if (busy) return;
    busy = true;
    document.body.setAttribute("aria-busy", true);
    const slow = setTimeout(() => toast(slowMessage), SLOW_MS);
    try {
      await work();
    } catch (error) {
      fail(error.message);
    }
    clearTimeout(slow);
    document.body.removeAttribute("aria-busy");
    busy = false;
  }

  async function post(address, fields) {
    const { reviewer, blind, server } = byId("session").dataset;
    const settling = byId("ballot")?.dataset.settling === "true";
    const reply = await request(address, { reviewer, blind: blind === "true", server, settling, ...fields });
    return reply.json();
  }

  const unsent = () => all("#review input").filter((field) => field.value.trim() || field.validity.badInput);

  // What was typed goes with the next decision.
  function decide(fields) {
    const { number, seen, run } = byId("ballot").dataset;
    if (unsent().some((field) => !field.form.reportValidity())) return;
    for (const { name, type, value } of unsent()) fields[name] ??= type === "number" ? Number(value) : value;
    act(
      async () => show(await post("/decisions", { number: Number(number), seen: JSON.parse(seen), run, ...fields })),
      fields.center || fields.z ? "Measuring the members again…" : undefined,
    );
  }

  // Any other step would lose it, and so has to wait.
  function holdsUnsent() {
    const [field] = unsent();
    if (field) fail(`Your ${field.form.id} is not stored yet. Store it with Enter, or clear its field.`);
    field?.focus();
    return Boolean(field);
  }

  document.addEventListener("click", (event) => {
    if (event.target.closest("a[href]:not([target])") && holdsUnsent()) event.preventDefault();
    const { id, dataset } = event.target.closest("button:not([hidden])") ?? {};
    if (dataset?.send) decide(JSON.parse(dataset.send));
    if ((id !== "undo" && !dataset?.undo) || holdsUnsent()) return;
    const fields = JSON.parse(dataset.undo ?? byId("session").dataset.last);
    act(async () => show(await post("/undo", { ...fields, last: id === "undo" })));
  });
  addEventListener("beforeunload", (event) => !busy && unsent().length && event.preventDefault());

  // A click on a galaxy may be a slip, or a wish to look at it, so it only offers the galaxy.
  document.addEventListener("galaxypick", ({ detail: { id, ra, dec } }) => {
    const button = byId("make-center");
    button.firstChild.textContent = `Make ${id} the centre`;
    button.dataset.send = JSON.stringify({ center: [ra, dec] });
    button.hidden = false;
    outlastDoubleClick();
  });

  document.addEventListener("submit", (event) => {
    const { id, elements } = event.target;
    if (id === "choices") return;
    event.preventDefault();
    if (id !== "welcome") return decide({});
    act(async () => {
      await request("/reviewer", { reviewer: elements.reviewer.value, blind: elements.blind.checked });
      await leave(location.pathname === "/welcome.html" ? "/" : location.pathname + location.search);
    });
  });

  // A key that is held down would vote on one candidate after another.
  addEventListener(
    "keydown",
    (event) => event.repeat && /^[arsum1-9]$/i.test(event.key) && event.stopPropagation(),
    { capture: true },
  );
  addEventListener("popstate", () => location.reload());
  addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
  byId("choices")?.elements.show.addEventListener("change", ({ target }) => target.form.submit());
  arrive(stored({}, "review").message);
  stored({ message: null }, "review");
})();
