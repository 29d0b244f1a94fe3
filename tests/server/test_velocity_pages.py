"""The report and the review server on a `dynamics` run."""

import re

import numpy as np
from astropy.table import Table

import astroclust
from server_tools import Server


def test_a_run_on_velocities_is_reported_and_reviewed(filled):
    rng, [at] = np.random.default_rng(0), filled.rows("SELECT ra, dec FROM candidates LIMIT 1")
    spectra = rng.normal((at["ra"], at["dec"], 0.2), (0.02, 0.02, 0.003), (60, 3))
    spectra[:, 0] %= 360
    astroclust.import_spectra(Table(spectra, names=["ra", "dec", "z_spec"]), db=filled.db)
    astroclust.import_candidates(
        Table(rows=[at | {"name": "rich", "dec": at["dec"] + 0.001, "z_known": 0.2}]), db=filled.db
    )
    results = astroclust.dynamics(workers=1, db=filled.db)
    results.sort("n_members")
    richest = results[results["sigma_v"].filled(0) > 0][-1]
    names = [results["candidate"][0], richest["candidate"], results["candidate"][-1]]
    astroclust.write_report(filled.folder / "report", candidates=names, db=filled.db)
    sheets = list((filled.folder / "report" / "sheets").glob("*.html"))
    assert len(sheets) == len(set(names))
    assert any(f"{richest['sigma_v']:,.0f}" in path.read_text() for path in sheets)
    for path in sheets:
        [own] = results[results["number"] == int(path.name.partition("-")[0])]
        counts = re.findall(r"(\d+) members|<dt>members</dt><dd>(\d+)", path.read_text("utf-8"))
        assert {int("".join(count)) for count in counts} <= {own["n_members"] or 0}
    with Server(filled) as server:
        for page in ("index.html", "overview.html", *(f"sheets/{path.name}" for path in sheets)):
            reply = server.request("GET", f"/{page}", cookies={"astroclust_reviewer": "A"})
            assert (reply.status_code, reply.history) == (200, []), page
        reply = server.decide(number=int(richest["number"]), verdict="reject", reviewer="A")
        assert reply.status_code == 200, reply.text
    query = "SELECT status FROM results WHERE candidate = ?"
    assert filled.value(query, richest["candidate"]) == "rejected"
