"""`review --serve` with 10,000 candidates on simulated sky, timed in headless Chromium.

The baseline is the same browser opening a sheet of the static report from disk. Give a path to keep
the catalog there for the next call.
"""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import sync_playwright
from tools import field_positions, scratch

import astroclust

CANDIDATES = 10_000
DECISIONS = 30
#: How long the reviewer looks at each sheet, in ms.
LOOKS_MS = (1000, 0)
# From the key to the first frame after the next sheet is in place.
TIMED_KEY = """() => new Promise((done) => {
    const start = performance.now();
    new MutationObserver((_, observer) => {
        if (document.body.hasAttribute("aria-busy")) return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
    }).observe(document.body, { attributes: true });
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "a", bubbles: true }));
})"""


def build(db: Path) -> None:
    sky = astroclust.simulate_sky(area_deg2=3, seed=1, candidate_fraction=1)
    astroclust.import_galaxies(sky.galaxies, survey="s82", db=db)
    positions = field_positions(sky.galaxies, CANDIDATES, seed=1)
    positions["name"] = [f"C{number}" for number in range(len(positions))]
    astroclust.import_candidates(positions, db=db)
    astroclust.import_spectra(sky.spectra, db=db)
    astroclust.cluster(workers=1, db=db)


def opening_ms(page, address: str) -> float:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        page.goto(address)
        times.append(1000 * (time.perf_counter() - start))
    return float(np.median(times))


def cpu_ms(server: subprocess.Popen) -> float:
    return 1000 * sum(psutil.Process(server.pid).cpu_times()[:2])


def page_cpu_ms(tools) -> float:
    """The CPU time of the page's main thread, which other work on the machine does not inflate."""
    metrics = tools.send("Performance.getMetrics")["metrics"]
    return 1000 * next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime")


with scratch() as folder, sync_playwright() as playwright:
    kept, db = Path(sys.argv[1]) if sys.argv[1:] else folder / "kept.db", folder / "sky.db"
    if not kept.exists():
        build(kept)
    shutil.copy(kept, db)
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    astroclust.write_report(folder / "report", max_sheets=1, db=db)
    sheet = next((folder / "report" / "sheets").iterdir())
    print(f"a static sheet from disk: {opening_ms(page, sheet.as_uri()):.0f} ms")

    command = [sys.executable, "-m", "astroclust", "review", "--serve", "--port", "0", "--db", db]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            print(f"start of the server: {cpu_ms(server) / 1000:.1f} s of CPU")
            page.goto(address)
            page.fill("[name=reviewer]", "ann")
            with page.expect_navigation(url="**/index.html"):
                page.keyboard.press("Enter")
            before, opening = cpu_ms(server), opening_ms(page, page.url)
            print(
                f"index of {len(astroclust.results(db=db)):,} candidates: {opening:.0f} ms "
                f"(target: 1000), {(cpu_ms(server) - before) / 5:.0f} ms of the server's CPU"
            )
            with page.expect_navigation():
                page.keyboard.press("ArrowRight")
            tools = page.context.new_cdp_session(page)
            tools.send("Performance.enable")
            for look_ms in LOOKS_MS:
                times, before, page_before = [], cpu_ms(server), page_cpu_ms(tools)
                for _ in range(DECISIONS):
                    page.wait_for_timeout(look_ms)
                    times.append(page.evaluate(TIMED_KEY))
                print(
                    f"key to next sheet after a look of {look_ms} ms: median "
                    f"{np.median(times):.0f} ms, 90% under {np.percentile(times, 90):.0f} ms "
                    f"(target: 150), {(cpu_ms(server) - before) / DECISIONS:.0f} ms of the "
                    f"server's CPU, {(page_cpu_ms(tools) - page_before) / DECISIONS:.0f} ms of "
                    "the page's"
                )
            if len(astroclust.decisions(db=db)) != DECISIONS * len(LOOKS_MS):
                sys.exit("Not every key stored a decision.")
        finally:
            server.terminate()
