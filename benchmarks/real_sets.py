"""The real clusters that accuracy is scored on, and how each set is imported."""

import numpy as np
from astropy.table import Table, vstack
from tools import DATA

import astroclust

#: For each catalog: the folders that it holds, and the options of `import galaxies`.
CATALOGS = {
    "sdss": (("sdss_field", "sdss_cones"), {"survey": "sdss"}),
    "ps1": (("ps1_fields",), {"survey": "ps1", "deredden": True}),
    "des": (("des_clusters",), {"survey": "des"}),
    "cosmos": (("cosmos",), {"survey": "cosmos", "deredden": True}),
    "splus": (("splus",), {"survey": "splus", "filters": "sdss", "deredden": True}),
    "clash": (("clash",), {"survey": "clash"}),
    "gogreen": (("gogreen",), {"survey": "gogreen"}),
}


def galaxy_file(folder):
    [path] = (DATA / folder).glob("galaxies.csv*")
    return path


def import_set(name, db, galaxies=None):
    """Import a catalog's galaxies, or others in their place, with its curves and footprint."""
    folders, options = CATALOGS[name]
    curves = {path.stem: path for path in (DATA / folders[0]).glob("filters/*")}
    for source in map(galaxy_file, folders) if galaxies is None else [galaxies]:
        astroclust.import_galaxies(source, curves=curves or None, db=db, **options)
    if galaxies is None:
        for footprint in (DATA / folders[0]).glob("footprint*"):
            astroclust.import_footprint(footprint, db=db)


def truth_of(name):
    """Each cluster's `name`, `ra`, `dec`, `z_true` and `set`."""
    tables = []
    for folder in CATALOGS[name][0]:
        table = Table.read(DATA / folder / "truth.csv")["name", "ra", "dec", "z_true"]
        table["set"] = np.full(len(table), folder)
        tables.append(table)
    return vstack(tables)
