"""The time of `import galaxies` in each format, beside that of another install.

python benchmarks/import_speed.py OTHER_PYTHON [AREA_DEG2]
"""

import sys

import numpy as np
from tools import run, scratch

import astroclust

ROUNDS = 3

pythons = {"other": sys.argv[1], "this": sys.executable}
area_deg2 = float(sys.argv[2]) if len(sys.argv) > 2 else 20
galaxies = astroclust.simulate_sky(area_deg2=area_deg2, seed=5).galaxies
print(f"{len(galaxies):,} simulated galaxies; medians of {ROUNDS}")
with scratch() as folder:
    galaxies.write(folder / "g.fits")
    galaxies.to_pandas().to_parquet(folder / "g.parquet")
    galaxies.to_pandas().round(6).to_csv(folder / "g.csv", index=False)
    for file in sorted(folder.glob("g.*")):
        costs = {name: [] for name in pythons}
        for _ in range(ROUNDS):
            for name, python in pythons.items():
                with scratch() as empty:
                    # -P keeps the other install from importing the code in the working folder.
                    command = python, "-P", "-m", "astroclust", "import", "galaxies", file
                    options = "--survey", "sdss", "--db", empty / "a.db"
                    cost = run(*command, *options, env={"XDG_CACHE_HOME": str(empty)})
                costs[name].append((cost.seconds, cost.cpu_seconds))
        other, this = (np.median(costs[name], axis=0) for name in pythons)
        for what, before, now in zip(("wall", "CPU"), other, this, strict=True):
            print(
                f"{file.suffix:9}{what:5}{before:6.1f} s to {now:5.1f} s: {before / now:.2f} times"
            )
