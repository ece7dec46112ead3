"""Genotypes on disk, as a BGZF VCF and as PLINK's binary files. ALT is the counted allele."""

import gzip
import io
import os
import struct
import threading
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pandas as pd
from isal import isal_zlib
from numpy.typing import NDArray

from causalworld.base.errors import InputError
from causalworld.base.threads import in_order

BED_MAGIC = b"\x6c\x1b\x01"
# PLINK's two bits for 0, 1 and 2 copies of its first allele, which here is ALT.
BED_CODES = (0b11, 0b10, 0b00)

_DOSAGE_OF_CODE = np.array([BED_CODES.index(code) if code in BED_CODES else -1 for code in range(4)], np.int8)
_CODES_OF_BYTE = np.arange(256)[:, None] >> np.arange(0, 8, 2) & 0b11
_DOSAGES_OF_BYTE = _DOSAGE_OF_CODE[_CODES_OF_BYTE].view(np.uint32).ravel()
_CALL_TEXT = np.frombuffer(b"\t1/1\t./.\t0/1\t0/0", np.uint32)  # by PLINK's code
_TEXT_OF_BYTE = _CALL_TEXT[_CODES_OF_BYTE]
_BGZF_BLOCK_BYTES = 0xFF00
_BGZF_HEADER = bytes.fromhex("1f8b08040000000000ff060042430200")
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_CONTIG_MARGIN_BP = 1_000_000
_LONGEST_LINE = 100_000_000
_VARIANTS_AT_ONCE, _CALLS_AT_ONCE = 256, 2**26
_LINES_AT_ONCE = 16


class Variants(NamedTuple):
    """Sorted by chromosome and position."""

    id: NDArray[np.str_]
    chromosome: NDArray[Any]
    position: NDArray[Any]
    ref: NDArray[np.str_]
    alt: NDArray[np.str_]


def write_genotypes(
    folder: Path,
    variants: Variants,
    pedigree: pd.DataFrame,
    dosages: Callable[[NDArray[Any]], NDArray[np.uint8]],
) -> None:
    """`dosages` takes the places of some variants, and gives them shaped (variants, people). Threads share it.

    `pedigree` has each subject's family, father and mother, in that order, and then whether they are `male`.
    """
    records = list(zip(*(column.tolist() for column in variants), strict=True))
    subjects = pedigree.index.tolist()
    families, fathers, mothers = (column.fillna("0").tolist() for _, column in pedigree.iloc[:, :3].items())
    # PLINK 1.9 ignores the phenotype of anyone whose sex it is not told.
    sexes = np.where(pedigree["male"], "1", "2").tolist()
    people = zip(families, subjects, fathers, mothers, sexes, strict=True)
    (folder / "genotypes.fam").write_bytes(
        "".join("\t".join(person) + "\t-9\n" for person in people).encode()
    )
    (folder / "genotypes.bim").write_bytes(
        "".join(
            f"{chrom}\t{name}\t0\t{pos}\t{alt}\t{ref}\n" for name, chrom, pos, ref, alt in records
        ).encode()
    )
    starts = [
        f"{chrom}\t{pos}\t{name}\t{ref}\t{alt}\t.\tPASS\t.\tGT".encode()
        for name, chrom, pos, ref, alt in records
    ]

    def encode(places: NDArray[Any]) -> tuple[list[Any], list[bytes]]:
        some, for_bed, for_vcf = dosages(places), [], list[bytes]()
        for first in range(0, len(places), _LINES_AT_ONCE):
            rows = slice(first, first + _LINES_AT_ONCE)
            packed = _packed(some[rows])
            text = _TEXT_OF_BYTE.take(packed, axis=0).reshape(len(packed), -1)[:, : len(subjects)]
            lines = [
                (starts[place], calls.data, b"\n") for place, calls in zip(places[rows], text, strict=True)
            ]
            for_bed.append(packed.data)
            for_vcf += _bgzf(b"".join(part for line in lines for part in line))
        return for_bed, for_vcf

    step = max(1, min(_VARIANTS_AT_ONCE, _CALLS_AT_ONCE // len(subjects)))
    with (folder / "genotypes.vcf.gz").open("wb") as vcf, (folder / "genotypes.bed").open("wb") as bed:

        def write(encoded: tuple[list[Any], list[bytes]]) -> None:
            for file, parts in zip((bed, vcf), encoded, strict=True):
                file.write(b"".join(parts))

        vcf.writelines(_bgzf(_header(variants, subjects).encode()))
        bed.write(BED_MAGIC)
        in_order(encode, np.split(np.arange(len(starts)), range(step, len(starts), step)), write)
        vcf.write(_BGZF_END)


class WrittenDosages(Mapping[str, NDArray[np.int8]]):
    """By a variant's id, its dosages in some of the people of a .bed file. `rows` are their places, in order."""

    _lock = threading.Lock()  # A file has one position for all threads.

    def __init__(self, bed: BinaryIO, places: Mapping[str, int], people: int, rows: NDArray[Any]) -> None:
        self._bed, self._places, self._row_bytes = bed, places, -(-people // 4)
        self._first_byte, self._bytes = int(rows[0]) // 4, int(rows[-1] // 4 - rows[0] // 4) + 1
        rows = rows - 4 * self._first_byte
        self._rows = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < len(rows) else rows

    def __getitem__(self, variant: str) -> NDArray[np.int8]:
        with self._lock:
            self._bed.seek(len(BED_MAGIC) + self._places[variant] * self._row_bytes + self._first_byte)
            packed = self._bed.read(self._bytes)
        return unpacked(np.frombuffer(packed, np.uint8))[self._rows]

    def __contains__(self, variant: object) -> bool:
        return variant in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


def unpacked(bed_bytes: NDArray[np.uint8]) -> NDArray[np.int8]:
    """The four dosages of each byte, along the last axis. A missing call is -1."""
    return np.asarray(_DOSAGES_OF_BYTE[bed_bytes]).view(np.int8)


def vcf_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines of a VCF that are not blank, with their numbers. It may be plain, gzip or BGZF."""
    if not path.is_file():
        raise InputError(f"cannot read {path}: it is missing, or is not a regular file")
    number = 0
    try:
        with path.open("rb") as raw:
            start = raw.peek()
            stream = gzip.GzipFile(fileobj=raw) if start.startswith(_BGZF_HEADER[:2]) else raw
            text = io.TextIOWrapper(stream, "utf-8-sig", "replace")
            for number, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), 1):
                if len(line) == _LONGEST_LINE:
                    raise InputError(f"{path}, line {number}: it is longer than {_LONGEST_LINE:,} characters")
                if line.strip():
                    yield number, line.rstrip()
            # Cut between two of its blocks, a BGZF file is still good gzip.
            if start[:4] == _BGZF_HEADER[:4] and start[12:14] == b"BC":
                raw.seek(-len(_BGZF_END), os.SEEK_END)
                if raw.read() != _BGZF_END:
                    raise EOFError
    except EOFError:
        raise InputError(f"{path} is truncated after line {number}; copy or download it again") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged after line {number}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _header(variants: Variants, subjects: Sequence[str]) -> str:
    last_position = dict(zip(variants.chromosome.tolist(), variants.position.tolist(), strict=True))
    lines = [
        "##fileformat=VCFv4.2",
        '##FILTER=<ID=PASS,Description="All filters passed">',
        "##source=causalworld",
        *(f"##contig=<ID={name},length={end + _CONTIG_MARGIN_BP}>" for name, end in last_position.items()),
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        "\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *subjects]),
    ]
    return "\n".join(lines) + "\n"


def _packed(dosages: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Four people a byte, the first in its lowest bits."""
    if spare := -dosages.shape[1] % 4:
        dosages = np.pad(dosages, ((0, 0), (0, spare)), constant_values=BED_CODES.index(0))
    # One product gathers the four bytes' two bits each into the top byte.
    gathered = (dosages.view("<u4") * np.uint32(0x01041040) >> 24).astype(np.uint8)
    packed: NDArray[np.uint8] = ~gathered - (gathered >> 1 & 0b01010101)  # BED_CODES, for all four at once
    return packed


def _bgzf(text: bytes) -> Iterator[bytes]:
    for start in range(0, len(text), _BGZF_BLOCK_BYTES):
        piece = memoryview(text)[start : start + _BGZF_BLOCK_BYTES]
        # With no history ISA-L hashes a memory address, and its output varies. Text never refers to these NULs.
        deflater = isal_zlib.compressobj(level=1, wbits=-15, zdict=bytes(8))
        deflated = deflater.compress(piece) + deflater.flush()
        size = struct.pack("<H", len(deflated) + 25)  # the whole block's, less 1
        footer = struct.pack("<II", isal_zlib.crc32(piece), len(piece))
        yield b"".join((_BGZF_HEADER, size, deflated, footer))
