"""Which diseases there are, and which of them a release shows."""

from causalworld.base.errors import InputError
from causalworld.formats.release import Release
from causalworld.models.heart.disease import Cardiac
from causalworld.models.release.declaration import DiseaseTables
from causalworld.models.release.writing import ReleasedBiobank
from causalworld.models.renal.disease import Kidney

DISEASES: dict[str, type[ReleasedBiobank]] = {disease.id: disease for disease in (Cardiac, Kidney)}


def tables_of(release: Release) -> DiseaseTables:
    """What the release's disease declares. The names of its files tell which it is, so this needs no key."""
    known = {disease.tables.events: disease.tables for disease in DISEASES.values()}
    found = [known[name] for name in release.tables if name in known]
    if len(found) != 1:
        raise InputError(
            f"{release.path} must have exactly one table of a disease's events, and has {len(found)}; "
            f"known: {', '.join(known)}"
        )
    return found[0]
