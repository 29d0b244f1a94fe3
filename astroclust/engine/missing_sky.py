"""Telling a user how to get the sky that a verdict needs."""

from astroclust.errors import UsageError
from astroclust.field import Positions

# A cone of this radius holds three times the least sky for a p_false.
_CONE_ARCMIN = 20
# Of the surveys that can be fetched, this one covers the most sky.
_WIDEST_SURVEY = "legacy"


def fetch_advice(survey: str, candidates: Positions) -> str:
    """Sentences with the `fetch` that gets enough sky round these candidates."""
    # Imported here, so that a run does not wait for the archives' modules.
    from astroclust.ingest.archives.surveys import survey_named

    try:
        name, opening = survey_named(survey).name, "To get it from the archive:"
    except UsageError:
        name = _WIDEST_SURVEY
        opening = f"Import more of {survey}, or try the Legacy Surveys:"
    if len(candidates) > 1:
        commands = [f"fetch --survey {name}", f"cluster --survey {name}"]
    else:
        # A catalog of its own keeps the archive's photometry apart from that of the cut-out.
        at, db = f"{candidates.ra[0]:.5f} {candidates.dec[0]:.5f}", "--db wider.db"
        commands = [
            f"fetch --cone {at} {_CONE_ARCMIN} --whole --survey {name} {db}",
            f"cluster --at {at} {db}",
        ]
    return "\n".join([opening, *(f"  astroclust {command}" for command in commands)])
