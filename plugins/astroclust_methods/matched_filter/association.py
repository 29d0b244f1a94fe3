"""Scoring a peak as the counterpart of a source, and finding the host that it may lie in.

A rich cluster nearby gives high odds against an empty field wherever the source is, and must not
confirm it. So the score is

    ln(centred + misplaced) - ln(1 + unrelated)

where each term is the odds of the galaxies against the field alone: `centred` if the cluster's
centre is at the source, `misplaced` if the source lies elsewhere in the cluster, and `unrelated`
if the cluster is there by chance.
"""

import numpy as np

from astroclust.method import STORED_PROBABILITY, Columns

from .finder import CLUSTER_LOG_ODDS, NOTABLE_LOG_ODDS, Finder, Peaks, after_claims
from .neighbours import ScanPositions
from .profiles import central_offset, log_redshift_prior
from .rings import REACH_ARCMIN

# All of these are our own choices.
# So many of a peak's brightest members are tried as the centre of a host.
_TRIAL_CENTERS = 10
# A host is sought for a peak of this richness, whatever its odds.
_GROUP_RICHNESS = 10.0
# How far a free centre may lie from the source: one sigma on each axis, in Mpc/h.
_FREE_OFFSET = 0.4
# That offset is held to this at low redshift, where it would leave the tile's margin.
_LARGEST_FREE_ARCMIN = 4.0
# The share of sources that lie that far from their cluster's centre all the same.
_MISPLACED_SHARE = 0.03
# No host follows the profile exactly, so this share of its outskirts' ln odds may outlast it.
_LEFTOVER_SHARE = 0.2
# Unrelated clusters of `_PIVOT_RICHNESS`, per (Mpc/h)² and unit redshift.
_CHANCE_PER_AREA = 0.6
_PIVOT_RICHNESS = 12
# Their number goes as this power of the richness, and is level below `_POOREST_RICHNESS`.
_RICHNESS_POWER = -2.2
_POOREST_RICHNESS = 6


def associate(finder: Finder, places: ScanPositions, values: Columns) -> Peaks:
    """Describe the peak at each place, and score it as the counterpart of a source there.

    Where the galaxies prove to be the outskirts of such a host, the host is described.
    """
    peaks = finder.describe(places, values)
    values = peaks.values
    _, misplaced, by_chance = _explanations(finder, places, values, 0.0)
    values["score"] = np.logaddexp(values["log_odds"], misplaced) - np.logaddexp(0, by_chance)
    rows, galaxy = _better_centers(finder, places, peaks)
    if not len(rows):
        return peaks
    here, z, log_odds = places.take(rows), values["z_phot"][rows], values["log_odds"][rows]
    hosts = _hosts(finder, here, galaxy, z)
    # Seen from far out, the brightest member in reach may only be on the way to the centre.
    further, nearer = _better_centers(finder, here, hosts)
    if len(further):
        galaxy[further] = nearer
        # The others keep their redshift, so that no place depends on those scanned with it.
        start_z = z.copy()
        start_z[further] = hosts.values["z_phot"][further]
        hosts = _hosts(finder, here, galaxy, start_z)
    host = hosts.values
    offset = np.hypot(host["east"] - here.east, host["north"] - here.north)
    there = _moved_onto(finder, here, galaxy)._replace(error_arcmin=here.error_arcmin)
    centered, misplaced, by_chance = _explanations(finder, there, host, offset)
    # With the host's centre known, the offset and the position error alone decide.
    host["score"] = np.maximum(centered, log_odds) - np.logaddexp(0, by_chance)
    # A cluster that stands without the host's galaxies is a neighbour, and keeps its centre.
    own = _odds_at(finder, after_claims(here, np.arange(len(rows)), [hosts]), z)
    own += log_odds - values["log_odds_at_peak"][rows]
    borrowed = own < np.clip(_LEFTOVER_SHARE * log_odds, 0, CLUSTER_LOG_ODDS)
    elsewhere = np.logaddexp(misplaced, by_chance)
    # A central galaxy gives way to one within the error, or to none, only for far higher odds.
    to_beat = log_odds + CLUSTER_LOG_ODDS * (values["central"][rows] >= 0)
    likelier = np.where(
        host["central"] >= 0,
        (elsewhere > np.maximum(centered, log_odds)) | (centered > to_beat),
        np.minimum(elsewhere, host["log_odds"]) > to_beat,
    )
    is_host = (host["log_odds"] > CLUSTER_LOG_ODDS) & (offset < REACH_ARCMIN)
    # One that owes most of its odds to a likelier host has only its own left to confirm a source.
    leaning = is_host & likelier & (own < np.minimum(log_odds / 2, CLUSTER_LOG_ODDS))
    values["score"][rows[leaning]] = np.minimum(values["score"][rows], own)[leaning]
    return _replaced(peaks, rows, hosts, is_host & borrowed & likelier)


def weigh_by_redshift(peaks: list[Peaks], n_places: int) -> None:
    """Let the prior on redshift choose between the peaks of each place.

    The chosen peak keeps its score, so that a distant cluster is confirmed as readily as a near
    one. The others are moved by their prior over its prior.
    """
    scores, priors = np.full((2, n_places, len(peaks)), -np.inf)
    for rank, each in enumerate(peaks):
        scores[each.values["place"], rank] = each.values["score"]
        priors[each.values["place"], rank] = log_redshift_prior(each.values["z_phot"])
    chosen = priors[np.arange(n_places), np.argmax(scores + priors, axis=1)]
    for rank, each in enumerate(peaks):
        each.values["score"] += priors[each.values["place"], rank] - chosen[each.values["place"]]


def _hosts(finder: Finder, places: ScanPositions, galaxy: np.ndarray, z: np.ndarray) -> Peaks:
    """The peak near each redshift, measured with a galaxy as the centre."""
    there = _moved_onto(finder, places, galaxy)
    curves = finder.scan(there, finder.window(z))[0]
    return finder.describe(there, finder.summarise(curves) | {"place": np.arange(len(z))})


def _explanations(
    finder: Finder, places: ScanPositions, values: Columns, offset_arcmin: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Three ln odds for each cluster, given a source at an offset from its place.

    The source is at the centre within its error, is misplaced in the cluster, or is unrelated.
    """
    scale = finder.tables.scale[finder.steps(values["z_phot"])]
    wide = np.hypot(places.error_arcmin, np.minimum(_FREE_OFFSET / scale, _LARGEST_FREE_ARCMIN))
    free = _odds_at(finder, places._replace(error_arcmin=wide), values["z_phot"])
    free += values["log_odds"] - values["log_odds_at_peak"]
    area = 2 * np.pi * wide**2
    density = central_offset(offset_arcmin**2, places.error_arcmin, scale)
    per_area = (
        _CHANCE_PER_AREA
        * (np.maximum(values["richness"], _POOREST_RICHNESS) / _PIVOT_RICHNESS) ** _RICHNESS_POWER
    )
    return (
        free + np.log(density * area + 1e-300),
        free + np.log(_MISPLACED_SHARE) - 0.5 * (offset_arcmin / wide) ** 2,
        free + np.log(per_area * area * scale**2),
    )


def _better_centers(
    finder: Finder, places: ScanPositions, peaks: Peaks
) -> tuple[np.ndarray, np.ndarray]:
    """The rows whose odds are higher when centred on another bright member, and that galaxy."""
    values, members = peaks.values, peaks.members
    row = np.searchsorted(values["place"], members["place"])
    # Richness reaches further out than the odds do, so it can be a host's where they are low.
    notable = (values["log_odds"] > NOTABLE_LOG_ODDS) | (values["richness"] > _GROUP_RICHNESS)
    found = notable[row] & (members["red"] > STORED_PROBABILITY)
    row, galaxy = row[found], members["galaxy"][found]
    order = np.lexsort((finder.galaxies.mag[galaxy], row))
    row, galaxy = row[order], galaxy[order]
    bright = np.arange(len(row)) - np.searchsorted(row, row) < _TRIAL_CENTERS
    row, galaxy = row[bright], galaxy[bright]
    odds = _odds_at(finder, _moved_onto(finder, places.take(row), galaxy), values["z_phot"][row])
    order = np.lexsort((-odds, row))
    best = order[np.unique(row[order], return_index=True)[1]]
    row, galaxy = row[best], galaxy[best]
    better = (galaxy != values["central"][row]) & (odds[best] > values["log_odds_at_peak"][row])
    return row[better], galaxy[better]


def _moved_onto(finder: Finder, places: ScanPositions, galaxy: np.ndarray) -> ScanPositions:
    """The places, each moved exactly onto a galaxy."""
    return places._replace(
        east=finder.galaxies.east[galaxy].astype(float),
        north=finder.galaxies.north[galaxy].astype(float),
        error_arcmin=np.zeros(len(galaxy)),
    )


def _odds_at(finder: Finder, places: ScanPositions, z: np.ndarray) -> np.ndarray:
    return finder.scan_at(places, z).curves[:, 0].astype(float)


def _replaced(peaks: Peaks, rows: np.ndarray, hosts: Peaks, taken: np.ndarray) -> Peaks:
    """The peaks, with those of `rows` that are `taken` giving way to their hosts."""
    values, place = peaks.values, peaks.values["place"][rows]
    # The odds stay those at the place, since its other peaks are weighed against them.
    for name in values.keys() - {"place", "log_odds", "log_odds_at_peak"}:
        values[name][rows[taken]] = hosts.values[name][taken]
    stays = ~np.isin(peaks.members["place"], place[taken])
    comes = taken[hosts.members["place"]]
    new = hosts.members | {"place": place[hosts.members["place"]]}
    members = {k: np.concatenate([old[stays], new[k][comes]]) for k, old in peaks.members.items()}
    order = np.argsort(members["place"], kind="stable")
    return Peaks(values, {name: column[order] for name, column in members.items()})
