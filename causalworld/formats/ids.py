"""How people and molecules are named in a release."""


def subject_ids(participants: int) -> list[str]:
    """`SUBJ_00001` and up, in cohort order. All of a cohort's ids have one width, so they sort."""
    width = max(5, len(str(participants)))
    return [f"SUBJ_{number:0{width}d}" for number in range(1, participants + 1)]


def molecule_ids(count: int, prefix: str = "PROT") -> list[str]:
    """`PROT_0000` and up."""
    return [f"{prefix}_{number:04d}" for number in range(count)]
