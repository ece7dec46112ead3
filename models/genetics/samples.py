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
_HEADING = re.compile(r"pop|ancestry", re.IGNORECASE)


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
    header: list[str] = []
    for number, row in split_rows(lines, delimiter, samples.__contains__, str(path)):
        sample, population, *_ = [*row, ""]
        if not population_of and sample not in samples and any(map(_HEADING.search, row)):
            header = row
        elif sample in samples:
            _check_header(path, header, row, delimiter)
        if sample in samples and population and population_of.setdefault(sample, population) != population:
            raise InputError(
                f"{path}, line {number}: {sample!r:.40} is in both "
                f"{population_of[sample]!r:.40} and {population!r:.40}"
            )
    return population_of


def _check_header(path: Path, header: list[str], row: list[str], delimiter: str) -> None:
    """Refuse a file whose header shows that its second column is not the whole population."""
    named = [place for place, name in enumerate(header) if _HEADING.search(name)]
    if len(header) == len(row) and named and min(named) > 1:
        raise InputError(
            f"{path}: the second column is {header[1]!r:.40}; move {header[named[0]]!r:.40} there"
        )
    if delimiter == " " and named == [1] and len(header) == 2 < len(row):
        raise InputError(f"{path}: a population's name has a space; quote it, or part the columns with tabs")
