"""Reads a phased VCF, as dense regions or as thinned blocks."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.formats.genotypes import vcf_lines
from causalworld.models.genetics.blocks import choose_blocks
from causalworld.models.genetics.genome import Genetics
from causalworld.models.genetics.haplotypes import Haplotypes, Regions
from causalworld.models.genetics.lost_ld import describe_lost_ld
from causalworld.models.genetics.regions import FEWEST_IN_A_REGION, Snp, columns_of, haplotypes_of
from causalworld.models.genetics.samples import choose_samples

_FEWEST_VARIANTS = 32
_COLUMNS = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
_AUTOSOMES = {f"{prefix}{number}": number for number in range(1, 23) for prefix in ("", "chr")}
_BASES = ("A", "C", "G", "T")
# Minimac says in FILTER which sites were typed.
_PASSING = {"PASS", ".", "GENOTYPED", "GENOTYPED_ONLY"}
_MISSING, _ABSENT = -1, -2  # cyvcf2's codes for "." and for the end of a shorter call


def read_haplotypes(
    path: Path, populations: Path | None, variants: int, genetics: Genetics, *, fill: bool
) -> Haplotypes:
    """Up to `variants` common SNPs of a VCF, in blocks. With `fill`, none is given up to widen a gap.

    It is read once to check it and find what is usable, and again for the calls that are kept.
    """
    scan = _Reader(path, populations, genetics.least_frequency)
    found = ((snp.chromosome, snp.position, number) for number, snp in scan.snps(scan.lines))
    usable = np.fromiter(found, np.dtype((np.int64, 3)))
    left_out = _in_words(scan.left_out)
    if len(usable) < _FEWEST_VARIANTS:
        raise InputError(
            f"{path} has {len(usable)} usable variants, and a world needs {_FEWEST_VARIANTS}. Left out: {left_out}"
        )

    chromosome, position, line_number = usable[np.argsort(usable[:, 0], kind="stable")].T
    blocks = choose_blocks(chromosome, position, variants, genetics, fill=fill)
    numbers = line_number[np.concatenate(blocks)].tolist()
    wanted = set(numbers)
    snps = dict(scan.snps(line for line in vcf_lines(path) if line[0] in wanted))
    kept, calls = columns_of(snps[number] for number in numbers)
    block_of = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
    summary = (
        f"Kept {len(snps):,} of {len(usable):,} usable variants, in {len(blocks):,} blocks, and {scan.samples_kept}. "
        f"{describe_lost_ld(kept, block_of, calls, list(scan.sizes.values()))} Left out: {left_out}."
    )
    return Haplotypes.of(kept, block_of, calls, scan.sizes, summary)


def read_regions(path: Path, populations: Path | None, regions: Regions, genetics: Genetics) -> Haplotypes:
    """The file's first regions, in one pass. Half a region's length is left out after each, as LD with it is lost."""
    scan = _Reader(path, populations, genetics.least_frequency)
    found: list[list[Snp]] = []
    for stretch in _stretches((snp for _, snp in scan.snps(scan.lines)), regions.length_bp, scan.left_out):
        if len(stretch) < FEWEST_IN_A_REGION:
            scan.left_out[f"in a region of under {FEWEST_IN_A_REGION} variants"] += len(stretch)
        else:
            found.append(stretch)
        if len(found) == regions.count:
            break
    if not found:
        raise InputError(f"{path} has no region of usable variants. Left out: {_in_words(scan.left_out)}")
    summary = (
        f"Kept {sum(map(len, found)):,} variants in the first {len(found)} regions, and "
        f"{scan.samples_kept}. Left out: {_in_words(scan.left_out)}."
    )
    found.sort(key=lambda region: region[0][:2])
    return haplotypes_of(found, regions.length_bp, genetics, scan.sizes, summary)


def _stretches(snps: Iterable[Snp], length_bp: int, left_out: Counter[str]) -> Iterator[list[Snp]]:
    stretch: list[Snp] = []
    for snp in snps:
        if stretch and (
            snp.chromosome != stretch[0].chromosome or snp.position >= stretch[0].position + 1.5 * length_bp
        ):
            yield stretch
            stretch = []
        if stretch and snp.position >= stretch[0].position + length_bp:
            left_out["between regions"] += 1
        else:
            stretch.append(snp)
    if stretch:
        yield stretch


def _in_words(left_out: Counter[str]) -> str:
    return "; ".join(f"{count:,} {cause}" for cause, count in left_out.most_common()) or "none"


def _samples(path: Path, lines: Iterator[tuple[int, str]]) -> list[str]:
    number, line = next((each for each in lines if not each[1].startswith("##")), (0, ""))
    if not number:
        raise InputError(f"{path} is empty or truncated: it has no #CHROM line")
    columns = line.split("\t")
    if columns[:8] != _COLUMNS[:8]:
        raise InputError(f"{path}, line {number}: expected a VCF's #CHROM line, with tabs, not {line!r:.40}")
    if columns[:9] != _COLUMNS or len(columns) == 9:
        raise InputError(f"{path}, line {number}: there are no samples, and so no haplotypes")
    for name, count in Counter(columns[9:]).items():
        if count > 1 or not name.strip():
            raise InputError(f"{path}, line {number}: the sample name {name!r:.40} is repeated or empty")
    return columns[9:]


class _Reader:
    """Checks each record, and counts those that are left out by cause. `lines` are those after the header."""

    def __init__(self, path: Path, populations: Path | None, least_frequency: float) -> None:
        self._path, self._least_frequency, self.lines = path, least_frequency, vcf_lines(path)
        self._samples = _samples(path, self.lines)
        chosen = choose_samples(path, self._samples, populations)
        self._chosen, self._parse = np.concatenate(list(chosen.values())), _parser(len(self._samples))
        self.sizes = {name: 2 * len(members) for name, members in chosen.items()}
        self.samples_kept = f"{len(self._chosen):,} of {len(self._samples):,} samples"
        self.left_out: Counter[str] = Counter()

    def snps(self, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, Snp]]:
        """The usable ones of one pass, with the numbers of their lines."""
        self._reached: dict[int, int] = {}
        self._phase_sets: dict[tuple[int, int], str] = {}
        self._last_kept = (0, 0)
        for number, line in lines:
            try:
                snp = self._snp(line)
            except InputError as error:
                raise InputError(f"{self._path}, line {number}: {error}") from None
            if isinstance(snp, str):
                self.left_out[snp] += 1
            else:
                self._last_kept = snp[:2]
                yield number, snp

    def _snp(self, line: str) -> Snp | str:
        """The SNP, or why it is left out."""
        columns, expected = line.count("\t") + 1, len(_COLUMNS) + len(self._samples)
        if columns != expected:
            raise InputError(
                f"it has {columns} columns for the header's {expected}: it is truncated or damaged"
            )
        try:
            record = self._parse(line)
        except Exception:  # cyvcf2 raises nothing narrower
            raise InputError("its position or one of its calls is malformed or truncated") from None
        chromosome = _AUTOSOMES.get(record.CHROM.lower())
        if chromosome is None:
            return "not on chromosomes 1 to 22"
        self._check_order(chromosome, record.POS)
        ref, alt = record.REF.upper(), "".join(record.ALT).upper()
        if len(record.ALT) > 1:
            return "multi-allelic"
        if ref not in _BASES or alt not in _BASES:
            return "not a change of one base (A, C, G or T)" if alt else "monomorphic"
        if failed := set((record.FILTER or ".").split(";")) - _PASSING:
            return f"that failed a FILTER ({min(failed):.20})"
        alleles = self._alleles(record)
        if alleles.min() < 0:
            return "with a missing call"
        carriers = np.count_nonzero(alleles)
        rarer = min(carriers, len(alleles) - carriers) / len(alleles)
        if rarer < self._least_frequency:
            return f"rarer than {self._least_frequency:g}" if rarer else "monomorphic"
        if (chromosome, record.POS) == self._last_kept:
            return "at the position of the one before"
        if "PS" in record.FORMAT:
            self._check_phase_sets(chromosome, line, record.FORMAT.index("PS"), alleles)
        return Snp(chromosome, record.POS, ref, alt, np.packbits(alleles))

    def _check_order(self, chromosome: int, position: int) -> None:
        advice = "the file is not sorted; run `bcftools sort` on it"
        if chromosome in self._reached and chromosome != (current := next(reversed(self._reached))):
            raise InputError(f"chromosome {chromosome} comes again after {current}: {advice}")
        if position < self._reached.get(chromosome, 0):
            raise InputError(f"position {position} comes after {self._reached[chromosome]}: {advice}")
        self._reached[chromosome] = position

    def _check_phase_sets(self, chromosome: int, line: str, field: int, alleles: Array) -> None:
        """Calls in different phase sets are not phased with each other."""
        calls = line.split("\t")[len(_COLUMNS) :]
        for place in self._chosen[alleles[::2] != alleles[1::2]].tolist():
            found = "".join(calls[place].split(":")[field : field + 1]) or "."
            if self._phase_sets.setdefault((chromosome, place), found) != found:
                raise InputError(
                    f"sample {self._samples[place]!r:.40} starts a second phase set (PS) on this chromosome; "
                    "phase the whole of it first, with SHAPEIT or Beagle"
                )

    def _alleles(self, record: Any) -> Array:
        """The chosen samples' two alleles each."""
        if record.FORMAT[:1] != ["GT"]:
            raise InputError("its FORMAT does not start with GT, so it has no calls")
        calls: Array = record.genotype.array().take(self._chosen, axis=0)  # the alleles, then 1 if phased
        if not (calls.shape[1] == 3 and calls.min() >= 0 and calls.max() <= 1 and calls[:, 2].all()):
            self._check_calls(calls)
        return np.column_stack([calls[:, 0], calls[:, 1]]).ravel()

    def _check_calls(self, calls: Array) -> None:
        alleles, phased = calls[:, :-1], calls[:, -1] == 1
        called = ~(alleles == _MISSING).any(1)
        unphased = called & ~phased & (alleles[:, :2].sum(1) == 1)  # 0/0 and 1/1 have only one phase
        faults = {
            "is not diploid": called & ((alleles != _ABSENT).sum(1) != 2),
            "has an allele that ALT does not list": (alleles > 1).any(1),
            "is unphased; phase the file first, with SHAPEIT or Beagle": unphased,
        }
        for fault, where in faults.items():
            if where.any():
                sample = self._samples[self._chosen[where.argmax()]]
                raise InputError(f"the call of sample {sample!r:.40} {fault}")


def _parser(samples: int) -> Any:
    """cyvcf2's parser of one line. Its own reader gives no line numbers, and passes over a truncated end."""
    try:
        from cyvcf2 import Writer
        from cyvcf2.cyvcf2 import set_htslib_log_level
    except ImportError:
        raise InputError("reading a VCF needs cyvcf2; in its clone: pip install '.[vcf]'") from None
    set_htslib_log_level(0)
    # Only GT is read, so nothing in the file's own header matters.
    header = "##fileformat=VCFv4.2\n" + "\t".join([*_COLUMNS, *map(str, range(samples))]) + "\n"
    return Writer.from_string(os.devnull, header).variant_from_string
