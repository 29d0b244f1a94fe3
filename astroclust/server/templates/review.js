// Sends decisions to the server, and shows the next sheet without loading a new page.
(() => {
  "use strict";

  const byId = (id) => document.getElementById(id);
  // A request that takes longer is announced.
  const SLOW_MS = 700;
  // The sheet that a vote will lead to, fetched while the reviewer looks at this one.
  let ahead = null;
  let busy = false;

  async function request(address, fields) {
    const options = fields && {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(fields),
    };
    const reply = await fetch(address, options).catch(() => {
      throw new Error("The server does not answer. Start it again, and repeat the last step.");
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
    if (!byId("ballot") || !step.address.startsWith("/sheets/")) return leave(step.address);
    const page = await pageFor(step);
    for (const part of ["nav", "main"]) {
      document.querySelector(part).replaceWith(page.querySelector(part));
    }
    document.title = page.title;
    if (step.address !== location.pathname + location.search) {
      history.pushState(null, "", step.address);
      scrollTo(0, 0);
    }
    document.querySelector("#session progress").value = step.progress.voted;
    byId("voted").textContent = step.progress.voted.toLocaleString("en");
    window.startPage();
    fetchAhead();
  }

  // Never resolves, so that no further key counts for the page that is being left.
  function leave(address) {
    location.assign(address);
    return new Promise(() => {});
  }

  // One step at a time: a key that is pressed early must not decide on a sheet not yet seen.
  async function act(work, slowMessage = "Waiting for the catalog…") {
    if (busy) return;
    busy = true;
    document.body.setAttribute("aria-busy", true);
    const slow = setTimeout(() => window.toast(slowMessage), SLOW_MS);
    try {
      await work();
    } catch (error) {
      byId("failure").textContent = error.message;
      byId("failure").hidden = false;
    }
    clearTimeout(slow);
    document.body.removeAttribute("aria-busy");
    busy = false;
  }

  async function post(address, fields) {
    const { reviewer, blind, run } = byId("session").dataset;
    const settling = byId("ballot")?.dataset.settling === "true";
    const reply = await request(address, { reviewer, blind: blind === "true", run, settling, ...fields });
    return reply.json();
  }

  function decide(fields) {
    const { number, seen } = byId("ballot").dataset;
    const name = document.querySelector("h1").textContent;
    // A note that was typed but not yet added goes with the decision.
    const note = byId("note").elements.note.value;
    act(
      async () => {
        await show(await post("/decisions", { number: Number(number), seen: JSON.parse(seen), note, ...fields }));
        window.toast(`Stored for ${name}: ${fields.verdict ?? Object.keys(fields)[0].replace("center", "centre")}`);
      },
      fields.center || fields.z ? "Measuring the members again…" : undefined,
    );
  }

  document.addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (button?.dataset.send) decide(JSON.parse(button.dataset.send));
    if (button?.id !== "undo") return;
    act(async () => {
      await show(await post("/undo"));
      window.toast("Undone");
    });
  });

  document.addEventListener("galaxypick", (event) => {
    event.preventDefault();
    const { id, ra, dec, pointerType, source } = event.detail;
    const fields = { center: [Number(ra), Number(dec)] };
    if (source === "plot" && pointerType !== "touch") return decide(fields);
    // A finger has no other way to look at a galaxy, so a tap only offers it.
    const button = byId("make-center");
    button.textContent = `Make ${id} the centre`;
    button.dataset.send = JSON.stringify(fields);
    button.hidden = false;
  });

  document.addEventListener("submit", (event) => {
    const { id, elements } = event.target;
    if (id === "choices") return;
    event.preventDefault();
    if (id === "note") decide({ note: elements.note.value });
    if (id === "redshift") decide({ z: elements.z.valueAsNumber, z_err: elements.z_err.valueAsNumber });
    if (id !== "welcome") return;
    act(async () => {
      await request("/reviewer", { reviewer: elements.reviewer.value, blind: elements.blind.checked });
      await leave("/");
    });
  });

  // A key that is held down would vote on one candidate after another.
  addEventListener(
    "keydown",
    (event) => event.repeat && /^[arsu1-9]$/i.test(event.key) && event.stopPropagation(),
    { capture: true },
  );
  addEventListener("popstate", () => location.reload());
  addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
  byId("choices")?.elements.show.addEventListener("change", ({ target }) => target.form.submit());
  fetchAhead();
})();
