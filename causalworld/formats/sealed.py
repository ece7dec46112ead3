"""The answer key on disk. Reading it needs neither JAX nor a model."""

import hashlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import AliasPath, BaseModel, Field, PositiveInt, RootModel, ValidationError

from causalworld.base.errors import InputError, invalid
from causalworld.core.plan.claims import NETWORK_DISEASES, Mechanism, Truth

FORMAT_VERSION = 3
"""The newest that is read. A world is written in the oldest format that describes it."""

Schema = TypeVar("Schema", bound=BaseModel)
Suspects = dict[str, Annotated[tuple[Mechanism, ...], Field(min_length=1)]]
"""The proteins that naive analyses rank highest and that are no targets, with their mechanisms, the main one first."""


class Manifest(Truth, frozen=True):
    """`manifest.json`: the truth, and the size of the world."""

    format_version: int = 1
    participants: PositiveInt
    proteins: PositiveInt


class _Version(BaseModel):
    format_version: PositiveInt


class _Tier(BaseModel):
    disease: str = ""
    name: str = Field(default="standard", validation_alias=AliasPath("model", "tier", "name"))


_Correlation = Annotated[float, Field(ge=-1, le=1)] | None


class _Baseline(BaseModel):
    built_in_correlation: _Correlation = None


class _Baselines(BaseModel):
    built_in_correlation: tuple[_Correlation, _Correlation] = (None, None)


@dataclass(frozen=True)
class AnswerKey:
    """What the rubric reads of `sealed/`. The network tier has a liability and a correlation for each disease."""

    manifest: Manifest
    liability: NDArray[np.float32]
    eval_mask: NDArray[np.bool_]
    built_in_correlation: float | tuple[float | None, ...] | None
    suspects: Suspects | None = None

    @property
    def liabilities(self) -> NDArray[np.float32]:
        """A row for each disease."""
        return np.atleast_2d(self.liability.T)

    @property
    def built_in_correlations(self) -> tuple[float | None, ...]:
        given = self.built_in_correlation
        return given if isinstance(given, tuple) else (given,)

    def write(self, world: Path) -> None:
        sealed = world / "sealed"
        sealed.mkdir(mode=0o700, exist_ok=True)
        (sealed / "manifest.json").write_text(self.manifest.model_dump_json(indent=2), "utf-8")
        np.save(sealed / "latent_L.npy", self.liability)
        np.save(sealed / "eval_mask.npy", self.eval_mask)
        baseline = {"built_in_correlation": self.built_in_correlation}
        (sealed / "phenotype_baseline.json").write_text(json.dumps(baseline), "utf-8")
        if self.suspects is not None:
            (sealed / "suspects.json").write_text(json.dumps(self.suspects), "utf-8")

    @classmethod
    def read(cls, world: Path) -> Self:
        manifest = read_manifest(world)
        baseline = world / "sealed" / "phenotype_baseline.json"
        suspects = world / "sealed" / "suspects.json"
        columns = (len(NETWORK_DISEASES),) if manifest.effects else ()
        schema: type[_Baseline | _Baselines] = _Baselines if columns else _Baseline
        return cls(
            manifest,
            _read_array(world / "sealed" / "latent_L.npy", manifest.participants, *columns),
            _read_array(world / "sealed" / "eval_mask.npy", manifest.participants).astype(bool),
            (read_json(baseline, schema) if baseline.exists() else schema()).built_in_correlation,
            read_json(suspects, RootModel[Suspects]).root if suspects.exists() else None,
        )


def read_manifest(world: Path) -> Manifest:
    path = world / "sealed" / "manifest.json"
    if not path.is_file():
        raise InputError(f"{world} is not a world: it has no sealed/manifest.json")
    refuse_newer(world, read_json(path, _Version).format_version, FORMAT_VERSION)
    return read_json(path, Manifest)


def folder_of(world: str | Path) -> Path:
    if not isinstance(world, str | os.PathLike):
        raise InputError(
            f"give the folder that the world was saved to, not a {type(world).__name__}. If a trap of it is not "
            "installed, an episode also needs `laboratory=Laboratory.of(folder, traps=[MyTrap])`"
        )
    return Path(world)


def fingerprint_of(world: Path) -> str:
    """What ties an oracle's log to its world."""
    manifest = AnswerKey.read(world).manifest.model_dump_json().encode()
    return hashlib.sha256(manifest + (world / "sealed" / "latent_L.npy").read_bytes()).hexdigest()


def require_fingerprint(world: Path, fingerprint: str, whose: str) -> None:
    """One of another form is a hand-made laboratory's, and says nothing of the world."""
    if re.fullmatch("[0-9a-f]{64}", fingerprint) and fingerprint != fingerprint_of(world):
        raise InputError(f"{whose} belongs to another world than {world}")


def read_tier(world: Path) -> str:
    """The name of a world's tier. A key that was written by hand has no recipe, and so the standard one."""
    recipe = world / "sealed" / "recipe.json"
    tier = read_json(recipe, _Tier) if recipe.exists() else _Tier()
    return "network" if tier.disease == "network" else tier.name


def refuse_newer(path: Path, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(
            f"{path} has format {version}, and this causalworld reads up to {newest}; upgrade it"
        )


def read_json(path: Path, schema: type[Schema]) -> Schema:
    try:
        return schema.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        raise InputError(f"{path} is missing") from None
    except ValidationError as error:
        raise invalid(f"{path} is damaged", error) from None


def _read_array(path: Path, participants: int, *columns: int) -> NDArray[np.float32]:
    try:
        column: NDArray[np.float32] = np.load(path, allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{path} is damaged or missing: {error}") from None
    if column.shape != (participants, *columns):
        raise InputError(f"{path} is damaged: it has shape {column.shape}, for {participants} participants")
    if column.dtype.kind not in "biuf" or not np.isfinite(column).all():
        raise InputError(f"{path} is damaged: it must hold finite numbers")
    return column
