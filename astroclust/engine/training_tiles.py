"""The tiles of one training: each is read from the catalog once, and then kept on disk."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from astroclust.columns import Columns
from astroclust.engine.measurement import Task
from astroclust.field import Tile


@dataclass(frozen=True)
class TrainingTiles:
    """Tiles exactly as a run of the task's method would see them."""

    task: Task
    #: A private temporary folder. Two hundred tiles would not fit in memory.
    folder: Path
    threads: int

    def load(self, pixel: int, margin_arcmin: float = 0.0) -> Tile:
        """A tile with at least this margin, for the first time or again."""
        return self._with_spectra(pixel, margin_arcmin, keep=True)[0]

    def load_last(self, pixel: int) -> tuple[Tile, Columns]:
        """A tile that will not be needed again, and its spectra."""
        return self._with_spectra(pixel, 0.0, keep=False)

    def put(self, name: str, value: Any) -> None:
        """Set something aside under a name."""
        with (self.folder / name).open("wb") as file:
            pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)

    def get(self, name: str) -> Any:
        """What `put` set aside."""
        with (self.folder / name).open("rb") as file:
            return pickle.load(file)

    def _with_spectra(
        self, pixel: int, margin_arcmin: float, *, keep: bool
    ) -> tuple[Tile, Columns]:
        beyond = max(margin_arcmin - self.task.method.field_radius_arcmin, 0.0)
        name = f"tile {pixel} {beyond:g}"
        if (self.folder / name).exists():
            return self.get(name)
        tile, spectra = self.task.load(pixel, self.threads, beyond)
        if keep:
            # The coverage is cached on the tile, so it too is worked out only once.
            _ = tile.coverage
            self.put(name, (tile, spectra))
        return tile, spectra
