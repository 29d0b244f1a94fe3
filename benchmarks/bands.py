"""Nine bands beside four: `cluster` and `confirm` on the same simulated galaxies.

The simulator has only u to z. Each galaxy gets Y to Ks from the red sequence at its photo-z, so
this measures time, and says nothing of accuracy.
"""

import shutil

import numpy as np
from tools import astroclust_cli, scratch

import astroclust
from astroclust.colors import shipped_model

ROUNDS = 3
sky = astroclust.simulate_sky(area_deg2=5, seed=11)
four = sky.galaxies.copy()
four.remove_columns(["mag_u", "mag_u_err", "mag_total"])
nine = sky.galaxies.copy()
nine.remove_column("mag_total")
model, rng = shipped_model("kids-viking"), np.random.default_rng(0)
mag = np.nan_to_num(np.array(nine["mag_r"]), nan=24)
colors = model.colors(np.nan_to_num(np.array(nine["z_phot"]), nan=0.5).clip(0.05, 1.5), mag)
noiseless = np.array(nine["mag_z"])
for place in range(model.bands.index("z"), len(model.bands) - 1):
    noiseless = noiseless - colors[:, place]
    name, error = f"mag_{model.bands[place + 1]}", np.hypot(nine["mag_z_err"], 0.1)
    nine[name], nine[f"{name}_err"] = noiseless + error * rng.standard_normal(len(nine)), error

with scratch() as folder:
    for name, galaxies in (("four", four), ("nine", nine)):
        astroclust.import_galaxies(galaxies, survey="kids", db=folder / name)
        astroclust.import_candidates(sky.candidates, db=folder / name)
    seconds, used = {"four": [], "nine": []}, {}
    for name in ROUNDS * list(seconds):
        db = shutil.copy(folder / name, folder / "copy.db")
        seconds[name].append(
            sum(astroclust_cli(c, "--db", db).seconds for c in ("cluster", "confirm"))
        )
        used[name] = astroclust.sql("SELECT provenance ->> 'bands' FROM runs", db=db)[0][0]
    took = {name: np.median(times) for name, times in seconds.items()}
    for name in took:
        print(f"{used[name]}: {took[name]:.1f} s, {took[name] / took['four']:.2f} times four bands")
