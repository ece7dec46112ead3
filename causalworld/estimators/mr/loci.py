"""Where variants lie, and what that rules out."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from causalworld.base.errors import InputError
from causalworld.estimators.estimate import Floats
from causalworld.formats.headed import map_distinct

# After a mark other than : or _, a short number is more likely a serial one, as in M-12.
PLACE = re.compile(
    r"(?i)^(?:(?:rs\d+|gsa|exm|seq|snp|var|(?:hg|grch|b)\d\d)[-:_.|])?(?:chr(?:om)?_?|nc_0000|x)?"
    r"(?P<chromosome>\d{1,2}|XY?|Y|MT?)"
    r"(?P<position>(?:\.\d\d?:|[:_])(?:g\.)?(?:\d{1,3}(?:,\d{3})+|\d(?:\.\d+)?e\+\d\d|\d{1,10})|[-./| ]\d{4,10})"
    r"(?:\.?[^\d.].*)?$"
)
# PLINK and FinnGen number these.
_LETTERED = {"23": "X", "24": "Y", "25": "X", "XY": "X", "26": "MT", "M": "MT"}
_CLOSE_BP, _WIDEST_REGION_BP = 500_000, 10_000_000
_NEGLIGIBLE_WIDENING = 1.05


def places_in(chromosomes: pd.Series, positions: pd.Series) -> pd.DataFrame:
    """From text. A position is whole, so any mark in it may group thousands. One that is no number is unknown."""
    cells = pa.array(positions.to_numpy(object), pa.string())
    if not pc.all(pc.ascii_is_decimal(cells)).as_py():
        is_grouped = pc.match_substring_regex(cells, r"^\d{1,3}(\D\d{3})+$")
        cells = pc.if_else(is_grouped, pc.replace_substring_regex(cells, r"\D", ""), cells)
        cells = pc.if_else(pc.match_substring_regex(cells, r"(?i)^\d+(\.\d*)?(e\+?\d\d?)?$"), cells, None)
    chromosomes, bases = map_distinct(chromosomes, _plain), cells.cast(pa.float64()).to_numpy(False)
    is_known = (chromosomes != "") & (bases > 0) & (bases < 1e12)
    return pd.DataFrame({"chromosome": chromosomes, "position": np.where(is_known, bases.round(), np.nan)})


def in_names(names: pd.Series) -> pd.DataFrame:
    """The places in names such as 1:12345:A:G, 1-12345-A-G or NC_000001.11:g.12345A>G."""
    parts = pc.extract_regex(pa.array(names.to_numpy(object), pa.string()), PLACE.pattern)
    positions = pc.replace_substring_regex(
        pc.struct_field(parts, 1), r"(?i)^(\.\d\d?:|\D)(g\.)?", "", max_replacements=1
    )
    texts = (part.fill_null("").to_numpy(False) for part in (pc.struct_field(parts, 0), positions))
    return places_in(*(pd.Series(text, names.index, object) for text in texts))


def _plain(chromosome: str) -> str:
    name = chromosome.upper().removeprefix("CHR").removesuffix(".0").lstrip("0")
    return _LETTERED.get(name, name)


def check_apart(places: pd.DataFrame, weights: Floats) -> dict[str, str]:
    """Refuse close variants if LD among them could matter to IVW, and otherwise remark on them.

    `places` is indexed by name. `weights` are the effects on the exposure over the outcome's errors.
    """
    rows = places.assign(weight=np.abs(weights)).sort_values(["chromosome", "position"])
    gaps = rows.groupby("chromosome")["position"].diff().to_numpy(float, na_value=np.nan)
    close = np.flatnonzero(gaps < _CLOSE_BP)
    # At worst, each run of close variants is one variant counted several times.
    runs = np.bincount(np.cumsum(~(gaps < _CLOSE_BP)), rows["weight"].to_numpy())
    if np.linalg.norm(runs) > _NEGLIGIBLE_WIDENING * np.linalg.norm(weights):
        row = close[gaps[close].argmin()]
        raise InputError(
            f"{rows.index[row - 1]} and {rows.index[row]} are {gaps[row]:,.0f} bases apart, so the variants may "
            "be in LD; give --ld, or --clumped if they are known to be independent (in Python, ld or clumped=True)"
        )
    return {
        rows.index[row]: f"taken as independent of {rows.index[row - 1]}, {gaps[row]:,.0f} bases away"
        for row in close
    }


def check_one_region(places: pd.DataFrame) -> None:
    known = places.dropna()
    chromosomes, span = known["chromosome"].nunique(), np.ptp(known["position"].tolist() or [0])
    if chromosomes > 1 or span > _WIDEST_REGION_BP:
        found = f"are on {chromosomes} chromosomes" if chromosomes > 1 else f"span {span / 1e6:.1f} Mb"
        raise InputError(
            f"colocalisation takes one region of up to {_WIDEST_REGION_BP / 1e6:g} Mb, and these variants {found}"
        )
