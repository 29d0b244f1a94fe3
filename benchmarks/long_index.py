"""A report's index of 10,000 results in Chromium, beside the same rows in one plain table."""

import re
import shutil
import time

from playwright.sync_api import sync_playwright
from tools import scratch

import astroclust
from astroclust.catalog.database import open_catalog
from astroclust.report.contents import Contents
from astroclust.report.pages import Pages
from astroclust.reviews.sample import Sample

ROWS = 10_000

with scratch() as folder, sync_playwright() as playwright:
    db, out = folder / "sky.db", folder / "report"
    sky = astroclust.simulate_sky(area_deg2=0.3, seed=1, clusters_per_deg2=42, candidate_fraction=1)
    astroclust.import_galaxies(sky.galaxies, survey="s82", db=db)
    astroclust.import_candidates(sky.candidates, db=db)
    astroclust.cluster(workers=1, db=db)
    astroclust.write_report(out, max_sheets=0, db=db)
    with open_catalog(db) as catalog:
        contents = Contents.read(catalog, Sample.of(catalog, None))
    real = contents.rows(contents.places_of(None))
    rows = [real[n % len(real)] | {"candidate": f"C{n}", "key": n} for n in range(ROWS)]
    index = Pages(contents=contents, listed=rows, db=db).index()
    plain = index.replace('</tbody></table><noscript id="rest"><table><tbody>', "")
    plain = re.sub("<script.*</script>", "", plain)
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    for name, text in (("index", index), ("plain table", plain)):
        (out / "long.html").write_text(text, "utf-8")
        page = browser.new_context(offline=True).new_page()
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})
        start = time.perf_counter()
        page.goto((out / "long.html").as_uri())
        if name == "index":
            page.wait_for_function(f"document.querySelector('#count').value.startsWith('{ROWS}')")
        page.evaluate("document.body.offsetHeight")
        metrics = {m["name"]: m["value"] for m in session.send("Performance.getMetrics")["metrics"]}
        print(
            f"{name}: ready in {time.perf_counter() - start:.2f} s, "
            f"{metrics['TaskDuration']:.2f} s of CPU (target: 1 s)"
        )
