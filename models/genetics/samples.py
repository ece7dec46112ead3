"""Which of a VCF's samples are kept, and in which population each is."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.formats.delimited import find_delimiter, read_lines, split_rows

_FEWEST_SAMPLES = 10
_MOST_SAMPLES = 4_096
_MOST_POPULATIONS = 32
_MOST_LINES = 2_000_000
_POPULATION = re.compile(r"pop|ancestr|ethnic|group|cluster|region|country|cohort|label", re.IGNORECASE)
_SAMPLE = re.compile(
    r"#?\s*(samples?|individual|ind|subject|participant|person|name|[ife]?id|s)?[\s_.-]*(id|name)?",
    re.IGNORECASE,
)
_HEADING = re.compile(r"(super.?)?pop(ulation)?|ancestry|sex|gender", re.IGNORECASE)
_NO_POPULATION = {"na", "n/a", "#n/a", "nan", "null", "none", ".", "-", "-9", "?", "male", "female"}


def choose_samples(vcf: Path, samples: list[str], populations: Path | None) -> dict[str, Array]:
    """The places in `samples` of each population's members, the largest population first."""
    population_of = _read(populations, set(samples)) if populations else dict.fromkeys(samples, "all")
    members = defaultdict(list)
    for place, sample in enumerate(samples):
        if sample not in population_of:
            raise InputError(
                f"{populations} gives no population for the sample {sample!r:.40} of {vcf}; "
                "each line needs a sample in its first column and a population in its second"
            )
        members[population_of[sample]].append(place)
    if len(members) > _MOST_POPULATIONS:
        raise InputError(f"{populations} has {len(members)} populations; the limit is {_MOST_POPULATIONS}")
    chosen = {}
    for name, places in sorted(members.items(), key=lambda entry: -len(entry[1])):
        if len(places) < _FEWEST_SAMPLES:
            whose = f"{populations}: the population {name!r:.40}" if populations else vcf
            raise InputError(f"{whose} has {len(places)} samples, and a pool needs {_FEWEST_SAMPLES}")
        count = min(len(places), max(_FEWEST_SAMPLES, len(places) * _MOST_SAMPLES // len(samples)))
        chosen[name] = np.array(places)[np.arange(count) * len(places) // count]
    return chosen


def _read(path: Path, samples: set[str]) -> dict[str, str]:
    """Lines about anything but the VCF's samples, such as a header, are passed over."""
    lines = read_lines(path, _MOST_LINES)
    delimiter = find_delimiter(lines, samples.__contains__)
    population_of: dict[str, str] = {}
    spellings: dict[str, str] = {}
    header: list[str] = []
    for number, row in split_rows(lines, delimiter, samples.__contains__, str(path)):
        sample, population, *_ = [*row, ""]
        if sample not in samples:
            if not population_of and population and _is_header(row):
                header = row
            continue
        _check_header(path, header, row, delimiter)
        if not population:
            continue
        where = f"{path}, line {number}"
        if population.lower() in _NO_POPULATION:
            raise InputError(
                f"{where}: {population!r} names no population; give one, or drop the sample from the VCF"
            )
        if (
            first := spellings.setdefault(re.sub(r"[\s_.]", "", population.casefold()), population)
        ) != population:
            raise InputError(
                f"{where}: the population {population!r:.40} is {first!r:.40} above; spell it one way"
            )
        if population_of.setdefault(sample, population) != population:
            raise InputError(
                f"{where}: {sample!r:.40} is in both {population_of[sample]!r:.40} and {population!r:.40}"
            )
    return population_of


def _is_header(row: list[str]) -> bool:
    """Unlike a title, or a sample that the VCF lacks."""
    return bool(_SAMPLE.fullmatch(row[0])) or any(_HEADING.fullmatch(cell) for cell in row[1:])


def _check_header(path: Path, header: list[str], row: list[str], delimiter: str) -> None:
    """Refuse a file whose second column may not be the population, or not the whole of its name."""
    if header and not _POPULATION.search(header[1]):
        raise InputError(f"{path}: the second column is {header[1]!r:.40}; put one called population there")
    is_whole = len(row) <= len(header) if header else len(row) <= 2 or row[1].isupper()
    if delimiter == " " and not is_whole:
        raise InputError(f"{path}: a population's name has a space; quote it, or part the columns with tabs")
