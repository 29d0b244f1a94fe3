"""What the columns of each survey's tables mean, for files and for archives alike."""

from astroclust.ingest.producers import clusters, imaging, spectroscopy
from astroclust.ingest.producers.records import (
    Photometry,
    PositionError,
    Producer,
    Rows,
    Source,
)

#: By name. A table is the work of the first that recognises it, so spectroscopic surveys precede
#: the imaging whose columns they carry along, and SExtractor follows the surveys that ran it.
PRODUCERS = {
    producer.name: producer
    for producer in (*clusters.RECORDS, *spectroscopy.RECORDS, *imaging.RECORDS)
}

__all__ = ["PRODUCERS", "Photometry", "PositionError", "Producer", "Rows", "Source"]
