"""Genotypes on disk, as a BGZF VCF and as PLINK's binary files. ALT is the counted allele."""

import gzip
import io
import os
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from isal import isal_zlib
from numpy.typing import NDArray

from causalworld.core.errors import InputError

BED_MAGIC = b"\x6c\x1b\x01"
# PLINK's two bits for 0, 1 and 2 copies of its first allele, which here is ALT.
BED_CODES = (0b11, 0b10, 0b00)

_CALL_TEXT = np.frombuffer(b"\t1/1\t./.\t0/1\t0/0", np.uint32)  # by PLINK's code
_TEXT_OF_BYTE = _CALL_TEXT[np.arange(256)[:, None] >> np.arange(0, 8, 2) & 0b11]
_BGZF_BLOCK_BYTES = 0xFF00
_BGZF_HEADER = bytes.fromhex("1f8b08040000000000ff060042430200")
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_CONTIG_MARGIN_BP = 1_000_000
_LONGEST_LINE = 100_000_000


class Variants(NamedTuple):
    """Sorted by chromosome and position."""

    id: NDArray[np.str_]
    chromosome: NDArray[Any]
    position: NDArray[Any]
    ref: NDArray[np.str_]
    alt: NDArray[np.str_]


def write_genotypes(
    folder: Path, variants: Variants, pedigree: pd.DataFrame, dosages: Iterable[NDArray[np.uint8]]
) -> None:
    """`dosages` gives the variants in order, some at a time, each shaped (variants, people).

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
    starts = (
        f"{chrom}\t{pos}\t{name}\t{ref}\t{alt}\t.\tPASS\t.\tGT" for name, chrom, pos, ref, alt in records
    )
    with (folder / "genotypes.vcf.gz").open("wb") as vcf, (folder / "genotypes.bed").open("wb") as bed:
        vcf.writelines(_bgzf(_header(variants, subjects).encode()))
        bed.write(BED_MAGIC)
        for some in dosages:
            for rows in np.split(some, range(16, len(some), 16)):
                packed = _packed(rows)
                bed.write(packed.data)
                text = _TEXT_OF_BYTE.take(packed, axis=0).reshape(len(rows), -1)[:, : rows.shape[1]]
                lines = [(next(starts).encode(), calls.data, b"\n") for calls in text]
                vcf.writelines(_bgzf(b"".join(part for line in lines for part in line)))
        vcf.write(_BGZF_END)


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
    codes = np.zeros((len(dosages), -(-dosages.shape[1] // 4) * 4), np.uint8)
    codes[:, : dosages.shape[1]] = 3 - dosages - (dosages >> 1)  # BED_CODES, without the cost of a lookup
    words = codes.view("<u4")
    # One product gathers the four bytes' two bits each into the top byte.
    packed: NDArray[np.uint8] = (words * np.uint32(0x01041040) >> 24).astype(np.uint8)
    return packed


def _bgzf(text: bytes) -> Iterator[bytes]:
    for start in range(0, len(text), _BGZF_BLOCK_BYTES):
        piece = memoryview(text)[start : start + _BGZF_BLOCK_BYTES]
        # With no history ISA-L hashes a memory address, and its output varies. Text never refers to these NULs.
        deflater = isal_zlib.compressobj(level=1, wbits=-15, zdict=bytes(8))
        deflated = deflater.compress(piece) + deflater.flush()
        size, footer = (
            struct.pack("<H", len(deflated) + 25),
            struct.pack("<II", isal_zlib.crc32(piece), len(piece)),
        )
        yield b"".join((_BGZF_HEADER, size, deflated, footer))
