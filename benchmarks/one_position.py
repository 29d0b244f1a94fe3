"""The times of `import galaxies` and `cluster --at` on 20 simulated deg², and the file's size.

python benchmarks/one_position.py [OTHER_ASTROCLUST ...]    each is a command to compare with
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import astroclust


def timed(command, *arguments):
    """Seconds on the clock, and of CPU."""
    start, cpu = time.perf_counter(), sum(os.times()[2:4])
    subprocess.run([*command, *map(str, arguments)], check=True, capture_output=True)
    return f"{time.perf_counter() - start:5.1f} s ({sum(os.times()[2:4]) - cpu:.1f} s of CPU)"


if __name__ == "__main__":
    sky = astroclust.simulate_sky(area_deg2=20, seed=1)
    commands = [[sys.executable, "-m", "astroclust"], *([other] for other in sys.argv[1:])]
    with tempfile.TemporaryDirectory() as folder:
        galaxies = Path(folder) / "galaxies.fits"
        sky.galaxies.write(galaxies)
        for number, command in enumerate(commands):
            db = Path(folder) / f"{number}.db"
            print(" ".join(command))
            spent = timed(command, "import", "galaxies", galaxies, "--survey", "sdss", "--db", db)
            print(f"  import {len(sky.galaxies):,}: {spent}, {db.stat().st_size / 1e6:.0f} MB")
            # The first position also pays for the fit of the survey.
            for ra, dec in sky.candidates["ra", "dec"][:3]:
                print(f"  cluster --at:   {timed(command, 'cluster', '--at', ra, dec, '--db', db)}")
