"""Masses from eRASS1's luminosities and from its fluxes, beside its published ones."""

import numpy as np
from astropy.table import Table
from tools import DATA, scratch

import astroclust
from astroclust.science import plasma, scaling
from astroclust.science.columns import numbers

listed = Table.read(DATA / "cluster_catalogs" / "erass1_sample.csv")
listed = listed[(listed["m500_1e13"] > 0) & (listed["f500_1e-14"] > 0) & (listed["l500_1e42"] > 0)]
z, published = numbers(listed, "z"), numbers(listed, "m500_1e13") * 1e13


def say(title, ratio, by=z, edges=(0, 0.15, 0.3, 0.45, 0.6, 2)):
    bins = np.digitize(by, edges)
    medians = ", ".join(f"{np.nanmedian(ratio[bins == k]):.2f}" for k in range(1, len(edges)))
    print(f"{title}: {np.nanmedian(ratio):.2f}; between {edges}: {medians}")


ROUTES = {
    "luminosity": (listed["l500_1e42"] * 1e42, astroclust.set_luminosity_band),
    "flux": (listed["f500_1e-14"] * 1e-14, astroclust.set_flux_band),
}
for route, (values, set_band) in ROUTES.items():
    with scratch() as folder:
        db, candidates = folder / "masses.db", listed["name", "ra", "dec"]
        candidates["z_known"], candidates[route] = z, values
        astroclust.import_candidates(candidates, db=db)
        set_band(0.2, 2.3, db=db)
        for relation in ("chiu2022", "mcxc"):
            astroclust.set_physics(relations=[relation], db=db)
            ours = astroclust.physics(db=db)
            ratio = numbers(ours, "m500_lx_msun") / published
            say(f"M500 of {np.isfinite(ratio).sum():,} from the {route}, {relation}", ratio)
            print(f"  published above 1e15: {np.nanmedian(ratio[published > 1e15]):.2f}")

lx = numbers(ours, "lx_erg_s")
ratio = lx / numbers(listed, "l500_1e42") / 1e42
say(f"L_X of {len(lx):,} from the flux", ratio)
kt = scaling.temperature_from_luminosity(lx, z, astroclust.Cosmology())
ratio *= plasma.band_share(0.2, 2.3, kt) / plasma.band_share(0.1, 2.4, kt)
ebv = astroclust.reddening(listed["ra"], listed["dec"])
say("L_X in the same band, by E(B-V)", ratio, ebv, (0, 0.012, 0.02, 0.04, 0.08, 10))
