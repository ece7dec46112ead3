"""A simple segmentation, which measures a heart from released pixels alone.

Rays run out from the middle of the T1 map's ring. On each, the endocardium is where bright blood ends and
the epicardium is where the signal comes back, in fat or in the right ventricle.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from jax.scipy.ndimage import map_coordinates
from numpy.typing import NDArray

from causalworld.base.threads import in_order
from causalworld.models.heart.imaging.files import checked_scan, load_scan, scan_files
from causalworld.models.heart.imaging.grid import FRAMES, PIXEL_MM, SIZE, SLICE_DEPTH_MM
from causalworld.models.heart.imaging.ventricle import (
    AREA_EXPONENT,
    EARLY_FILLING,
    END_SYSTOLE,
    sector_weight,
)
from causalworld.models.heart.traits import LENGTH_IN_RADII

_ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False, dtype=np.float32)
_STEP_MM = 1.2
_RADII_MM = _STEP_MM * np.arange(48, dtype=np.float32)
_CLEAR = slice(0, None, 2)  # the slices with no papillary muscle
_EDGE = 0.64  # of the blood's brightness: half way down to muscle


class Reading(NamedTuple):
    """What is measured on one scan: the columns of `mri_measurements`.

    Attributes:
        edv, esv: The volume at end-diastole and at end-systole, in mL.
        ef: The ejection fraction, from 0 to 1.
        cavity_r, wall_t: The cavity's radius and the wall's thickness at end-diastole, in mm.
        regional_motion: The motion of one sector of the wall, relative to the rest.
        diastolic_lag: The delay of filling, as a fraction of the cycle.
        native_t1, t1_heterogeneity: The mean and the SD of the T1 map, in ms.
    """

    edv: float
    esv: float
    ef: float
    cavity_r: float
    wall_t: float
    regional_motion: float
    diastolic_lag: float
    native_t1: float
    t1_heterogeneity: float


def read_scan(cine: NDArray[np.uint8], t1map: NDArray[np.float32]) -> Reading:
    """Measure one scan from its pixels.

    Args:
        cine: The cine stack as uint8, shaped (slice, frame, row, column), as a release holds it.
        t1map: The T1 map in ms, shaped (slice, row, column), with NaN outside the myocardium.
    """
    return Reading(*np.asarray(_read(*checked_scan(cine, t1map))).tolist())


def read_scans(world: str | Path, visit: int = 1) -> pd.DataFrame:
    """Measure every scan of a release, into a table with the columns of `mri_measurements`.

    Args:
        world: The folder of a world that was saved with pixels, or of its release.
        visit: 1 or 2.
    """
    files = scan_files(world, visit)
    readings: list[Reading] = []
    in_order(lambda path: read_scan(*load_scan(path)), files.values(), readings.append)
    return table_of(readings, files)


def table_of(readings: Sequence[Reading], subjects: Iterable[str]) -> pd.DataFrame:
    return pd.DataFrame(readings, pd.Index(subjects, name="subject_id"), Reading._fields, float)


@jax.jit
def _read(cine: Array, t1map: Array) -> Array:
    endo, wall = _borders(cine[_CLEAR], _centre(~jnp.isnan(t1map)))
    area = (endo**2).mean(axis=(0, 1))
    cavity_r = jnp.sqrt(area[0] + (SLICE_DEPTH_MM[_CLEAR] ** 2).mean() / LENGTH_IN_RADII**2)
    edv = 2 / 3 * np.pi * LENGTH_IN_RADII * cavity_r**3 / 1000
    volume = (area / area[0]) ** (1 / AREA_EXPONENT)
    systole = volume.argmin()
    regional = _regional_motion((endo[..., 0] - endo[..., systole]).mean(axis=1))
    t1 = jnp.nanmean(t1map), jnp.nanstd(t1map)
    return jnp.array([edv, edv * volume.min(), 1 - volume.min(), cavity_r, wall, regional, _lag(volume), *t1])


def _centre(ring: Array) -> Array:
    """The middle of the hole, which a thick septum does not pull aside. As (row, column)."""
    ring = ring[0]
    before = jnp.argmax(ring, axis=1)[:, None] < np.arange(SIZE)
    after = jnp.argmax(ring[:, ::-1], axis=1)[:, None] < np.arange(SIZE)[::-1]
    hole = before & after & ~ring & ring.any(axis=1, keepdims=True)
    return (jnp.indices(hole.shape) * hole).sum(axis=(1, 2)) / hole.sum()


def _borders(cine: Array, centre: Array) -> tuple[Array, Array]:
    """The cavity's radius by ray, slice and frame, and the basal wall's mean thickness at end-diastole."""
    steps = _RADII_MM[:, None] / PIXEL_MM
    where = [centre[0] + steps * np.sin(_ANGLES), centre[1] + steps * np.cos(_ANGLES)]
    images = cine.reshape(-1, SIZE, SIZE).astype(jnp.float32)
    rays = jax.vmap(lambda image: map_coordinates(image, where, 1, "nearest"), out_axes=-1)(images)
    excess = rays - _EDGE * rays[:3, :, ::FRAMES].mean()  # (radius, ray, image)
    endo = _first_fall(excess).reshape(len(_ANGLES), -1, FRAMES)
    # A ray can slip through a wall that is thinner than two pixels.
    usual = jnp.median(endo[..., :1], axis=0)
    endo = jnp.where(endo > 1.1 * usual + PIXEL_MM, usual, endo)

    start = endo[:, 0, 0]
    wall = _first_fall(jnp.where(_RADII_MM[:, None] < start, 1.0, -excess[..., 0])) - start
    found = wall < jnp.minimum(2 * jnp.median(wall), _RADII_MM[-1] - start)
    return endo, wall.mean(where=found)


def _first_fall(excess: Array) -> Array:
    """The radius at which each ray first falls through zero, or its end if it never does."""
    inner, outer = excess[:-1], excess[1:]
    radii = _RADII_MM[:-1].reshape(-1, *[1] * (excess.ndim - 1))
    crossing = radii + _STEP_MM * jnp.clip(inner / jnp.maximum(inner - outer, 1e-3), 0.0, 1.0)
    return jnp.where(outer < 0, crossing, _RADII_MM[-1]).min(axis=0)


def _regional_motion(excursion: Array) -> Array:
    """Try a sector in every direction, and report the one that differs most from the rest."""
    sectors = sector_weight(jnp.cos(_ANGLES[:, None] - _ANGLES))
    centred = sectors - sectors.mean()
    slopes = centred @ excursion / (centred[0] ** 2).sum()
    slope = slopes[jnp.abs(slopes).argmax()]
    return 1 + slope / (excursion.mean() - slope * sectors.mean())


def _lag(volume: Array) -> Array:
    """From the time that the ventricle spends more than five-eighths emptied, after end-systole."""
    share = (1 - volume) / (1 - volume.min())
    share = jnp.interp(jnp.linspace(END_SYSTOLE, 1, 641), np.arange(FRAMES) / FRAMES, share)
    return (1 - END_SYSTOLE) * (share > 5 / 8).mean() - EARLY_FILLING / 2
