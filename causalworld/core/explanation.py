"""Why a protein's association with the disease is not its effect."""

from dataclasses import dataclass

from causalworld.core.truth import Mechanism

ANALYSES = ("association", "association_among_selected", "cis")


@dataclass(frozen=True)
class Measured:
    """A slope of the true liability on a protein's assay, with nothing adjusted for."""

    value: float
    se: float

    @property
    def z(self) -> float:
        """The value in standard errors."""
        return self.value / self.se


@dataclass(frozen=True)
class Route:
    """The paths that reach a protein's assay through one site, and what they add to each estimate."""

    site: str
    mechanism: Mechanism | None
    """None where the protein is a cause, and an estimate weighs people's effects otherwise than their mean does."""
    trap: str | None
    """The label of a trap that opened it."""
    association: float
    association_among_selected: float
    cis: float


@dataclass(frozen=True)
class Explanation:
    """A protein's true effect on the baseline liability, what analyses make of it, and the paths between the two.

    An estimate is the effect, plus its part of each of the paths, plus chance.
    """

    protein: str
    effect: float
    association: Measured
    association_among_selected: Measured | None
    """Among those who were examined, if the model has such."""
    cis: Measured | None
    """The Wald ratio by its cis variant, unless that hardly moves the assay."""
    paths: tuple[Route, ...]
    """Those that stand out from chance by four standard errors, the largest first."""

    @property
    def mechanisms(self) -> tuple[Mechanism, ...]:
        """Those of the paths, the one that moves an estimate by most standard errors first."""
        paths: dict[Mechanism, list[Route]] = {}
        for path in self.paths:
            if path.mechanism:
                paths.setdefault(path.mechanism, []).append(path)
        return tuple(sorted(paths, key=lambda mechanism: size_of(self, *paths[mechanism]), reverse=True))

    def __str__(self) -> str:
        found = {name: estimate for name in ANALYSES if (estimate := getattr(self, name))}
        gaps = [
            estimate.value - self.effect - sum(getattr(path, name) for path in self.paths)
            for name, estimate in found.items()
        ]
        rows = [
            ("estimate", [estimate.value for estimate in found.values()]),
            ("standard error", [estimate.se for estimate in found.values()]),
            ("true effect", [self.effect] * len(found)),
            *((_in_words(path), [getattr(path, name) for name in found]) for path in self.paths),
            ("chance", gaps),
        ]
        width = max(len(label) for label, _ in rows)
        heads = [name.removeprefix("association_").replace("_", " ") for name in found]
        lines = [f"{self.protein:<{width}}" + "".join(f"{head:>16}" for head in heads)]
        lines += [
            f"{label:<{width}}" + "".join(f"{each:>16.3f}" for each in values) for label, values in rows
        ]
        return "\n".join(lines)


def size_of(explanation: Explanation, *paths: Route) -> float:
    """By how many standard errors some paths together move the estimate that they move most."""
    found = {name: estimate for name in ANALYSES if (estimate := getattr(explanation, name))}
    return float(max(abs(sum(getattr(path, name) for path in paths)) / found[name].se for name in found))


def _in_words(path: Route) -> str:
    mechanism = (path.mechanism or "an effect that varies").replace("_", " ")
    return f"{mechanism}, by {path.site}{f' ({path.trap})' if path.trap else ''}"
