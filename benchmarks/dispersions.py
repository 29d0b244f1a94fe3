"""Redshifts and dispersions against published ones, pooled over the real sets with spectra.

    python benchmarks/dispersions.py [known]

By default only the candidates' positions are given; with `known`, their redshifts too. The data
are those of Werner et al. (2023), GalWCat19, Balestra et al. (2016), Ebeling et al. (2014),
GOGREEN and zCOSMOS. Published dispersions have errors of their own, so nothing is tuned to them.
"""

import sys

import numpy as np
from astropy.table import Table, vstack
from tools import DATA, field_positions, scratch

import astroclust
from astroclust.sky.cosmology import C_KM_S

SETS = ("splus", "s82_spectra", "macs_spectra", "gogreen", "cosmos")


def measured(name, db, known):
    truth = Table.read(DATA / name / "truth.csv")
    listed = truth["name", "ra", "dec"]
    if known:
        listed["z_known"] = truth["z_true"]
    astroclust.import_spectra(next((DATA / name).glob("spectra.csv*")), db=db)
    astroclust.import_candidates(listed, db=db)
    found = astroclust.dynamics(workers=1, db=db)
    z, sigma = (np.ma.filled(found[k], np.nan) for k in ("z_spec", "sigma_v"))
    columns = {
        "name": truth["name"],
        "set": [name] * len(z),
        "found": abs(z - truth["z_true"]) / (1 + z) * C_KM_S < 1500,
        "z": z,
        "sigma": sigma,
        "ratio": sigma / truth.columns.get("sigma_true", np.nan),
        "n_true": truth.columns.get("n_true", np.full(len(z), 100)),
        "reason": [reason or "" for reason in found["reason"].tolist()],
    }
    return Table(columns)


def blank_places(name, db, count=200):
    path = next((DATA / name).glob("spectra.csv*"))
    places = field_positions(Table.read(path, format="ascii.csv"), count, seed=1)
    places["name"] = np.arange(count).astype(str)
    astroclust.import_spectra(path, db=db)
    astroclust.import_candidates(places, db=db)
    found = astroclust.dynamics(workers=1, db=db)
    has_mass, has_reason = (~np.ma.getmaskarray(found[k]) for k in ("m200_msun", "reason"))
    print(
        f"{name}, {count} random positions: {has_mass.sum()} get a mass, "
        f"{np.sum(has_mass & ~has_reason)} of them with no reason"
    )


if __name__ == "__main__":
    with scratch() as folder:
        rows = vstack([measured(name, folder / f"{name}.db", "known" in sys.argv) for name in SETS])
        for name in ("s82_spectra", "cosmos"):
            blank_places(name, folder / f"blank-{name}.db")
    for name in SETS:
        own = rows[rows["set"] == name]
        wrong = np.sum(~own["found"] & np.isfinite(own["z"]))
        print(f"{name}: {own['found'].sum()} of {len(own)} found, {wrong} at another redshift")
    rich = rows[np.isin(rows["set"], SETS[:3]) & (rows["n_true"] >= 10)]
    log_ratio = np.log(np.where(rich["found"], rich["ratio"], np.nan))
    middle, bad = np.nanmedian(log_ratio), ~(abs(log_ratio) < np.log(1.5))
    print(
        f"{len(rich)} with ten or more published members: median ratio {np.exp(middle):.3f}, "
        f"scatter (NMAD) {1.4826 * np.nanmedian(abs(log_ratio - middle)):.1%}, "
        f"{bad.sum()} missed or off by 1.5 times"
    )
    rich[bad]["name", "z", "sigma", "ratio", "reason"].pprint_all()
