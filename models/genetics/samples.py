"""Which of a VCF's samples are kept, and in which population each is."""

import csv
from collections import defaultdict
from pathlib import Path

import numpy as np

from causalworld.core.errors import InputError
from causalworld.core.streams import Array

_FEWEST_SAMPLES = 10
_MOST_SAMPLES = 4_096
_MOST_POPULATIONS = 32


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
    try:
        text = path.read_text(encoding="utf-8-sig")
        delimiter = max("\t,;", key=text.count)
        if text.count(delimiter) < len(samples) / 2:
            delimiter = " "
        rows = list(csv.reader(text.splitlines(), delimiter=delimiter, skipinitialspace=True))
    except (OSError, UnicodeError, csv.Error) as error:
        raise InputError(f"cannot read {path} (a table of text, in UTF-8): {error}") from None
    population_of: dict[str, str] = {}
    for number, row in enumerate(rows, 1):
        sample, population, *_ = (cell.strip() for cell in [*row, "", ""])
        if sample in samples and population and population_of.setdefault(sample, population) != population:
            raise InputError(
                f"{path}, line {number}: {sample!r:.40} is in both "
                f"{population_of[sample]!r:.40} and {population!r:.40}"
            )
    return population_of
