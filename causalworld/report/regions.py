"""The realism of dense regions' LD, and a picture of one region."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from matplotlib.ticker import FuncFormatter

from causalworld.base.arrays import Array
from causalworld.estimators.estimate import neg_log10_p
from causalworld.estimators.scans import components, scan
from causalworld.formats.release import Release
from causalworld.report.associations import evenly_spaced
from causalworld.report.figures import GREY, INK, new_figure, svg
from causalworld.report.observed import FEWEST_PEOPLE
from causalworld.report.realism import Comparison, Source, one_figure

_COALESCENT = Source("Simulated with msprime", "https://tskit.dev/msprime/docs/stable/")
_FLANK_BP, _COMMON = 500_000, 0.05
_MOST_PEOPLE, _MOST_GENES, _MOST_VARIANTS, _MARKERS = 2_000, 20, 4_000, 2_000
_ROUGHLY = 0.25


@dataclass(frozen=True)
class RegionalLd:
    realism: list[Comparison]
    protein: str
    picture: str

    @classmethod
    def of(cls, release: Release) -> Self | None:
        """None for a release whose genes have no positions, or with too few people."""
        if "genes" not in release.tables or len(people := _alike_in_ancestry(release)) < FEWEST_PEOPLE:
            return None
        genes, variants = release.table("genes").sort_values(["chromosome", "position"]), release.variants()
        figures, shown = [], None
        for protein in evenly_spaced(list(genes.index), _MOST_GENES):
            chromosome, position = genes.loc[protein]
            distance = (variants["position"] - position).abs()[variants["chromosome"] == chromosome]
            near = distance[distance <= _FLANK_BP].nsmallest(_MOST_VARIANTS).sort_index().index
            dosages = release.genotypes(near).loc[people]
            dosages = dosages.loc[:, (dosages.mean() / 2).between(_COMMON, 1 - _COMMON) & (dosages.std() > 0)]
            if dosages.shape[1] < 2:
                continue
            ld = np.corrcoef(dosages.to_numpy(np.float32), rowvar=False, dtype=np.float32)
            figures.append(_figures(ld, len(people)))
            z = scan(dosages, release.table("proteomics", [protein]).loc[people]).z.iloc[:, 0]
            if shown is None or z.abs().max() > shown[1].abs().max():
                shown = protein, z, ld
        if shown is None:
            return None
        count, proxied, score, negative = np.nanmean(figures, axis=0)
        realism = [
            _roughly("Common variants within 500 kb of a gene", count, len(people), 1_253),
            one_figure("Of those, with a proxy at r² over 0.8, %", proxied, len(people), 87, _COALESCENT),
            _roughly("Their mean LD score", score, len(people), 41),
            one_figure(
                "Pairs with r² over 0.2 whose r is negative, %", negative, len(people), 42, _COALESCENT
            ),
        ]
        return cls(realism, shown[0], _picture(*shown, variants, genes))


def _alike_in_ancestry(release: Release) -> pd.Index:
    """The half of the first people who are nearest the middle of two genotype components."""
    markers = release.genotypes(evenly_spaced(list(release.variants().index), _MARKERS)).head(_MOST_PEOPLE)
    if len(markers) < FEWEST_PEOPLE:
        return markers.index
    scores = components(markers, 2)
    return ((scores - scores.median()) ** 2).sum(axis="columns").nsmallest(len(scores) // 2).index


def _figures(ld: Array, people: int) -> tuple[float, ...]:
    r2 = ld**2
    score = (r2 - (1 - r2) / (people - 2)).sum(1).mean()  # less what chance gives a pair
    np.fill_diagonal(r2, 0)
    negative = np.mean(ld[r2 > 0.2] < 0) if r2.max() > 0.2 else np.nan
    return len(ld), 100 * np.mean(r2.max(1) > 0.8), score, 100 * negative


def _roughly(quantity: str, ours: float, people: int, expected: int) -> Comparison:
    return one_figure(quantity, ours, people, expected, _COALESCENT, _ROUGHLY * expected)


def _picture(protein: str, z: pd.Series, ld: Array, variants: pd.DataFrame, genes: pd.DataFrame) -> str:
    position, lead = variants.loc[z.index, "position"].to_numpy(), int(z.abs().argmax())
    figure = new_figure(3.6)
    scanned, matrix = figure.subplots(1, 2, width_ratios=[2, 1])
    order = np.argsort(ld[lead] ** 2)
    height = neg_log10_p(z.to_numpy(float))
    dots = scanned.scatter(
        position[order],
        height[order],
        s=14,
        c=ld[lead, order] ** 2,
        vmin=0,
        vmax=1,
        linewidths=0,
        rasterized=True,
    )
    figure.colorbar(dots, label="r² with the lead variant")
    chromosome = genes.at[protein, "chromosome"]
    nearby = genes[(genes["chromosome"] == chromosome) & genes["position"].between(position[0], position[-1])]
    for gene, at in nearby["position"].items():
        scanned.plot(
            at,
            -0.04 * height.max(),
            "^",
            color=INK if gene == protein else GREY,
            fillstyle="full" if gene == protein else "none",
        )
    scanned.xaxis.set_major_formatter(FuncFormatter(lambda at, _: f"{at / 1e6:g}"))
    scanned.set(title=protein, xlabel=f"Chromosome {chromosome}, Mb", ylabel="\N{MINUS SIGN}log10 p")
    figure.colorbar(matrix.imshow(ld, cmap="RdBu_r", vmin=-1, vmax=1), label="r")
    matrix.set(title="LD", xlabel="Variant", yticks=[])
    return svg(figure)
