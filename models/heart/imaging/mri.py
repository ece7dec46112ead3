"""One person's cardiac MRI: the cine stack and the T1 maps."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from causalworld.models.heart.imaging import acdc, phantom
from causalworld.models.heart.imaging.grid import FRAMES, SIZE, SLICES, MriScan, gain, texture
from causalworld.models.heart.imaging.noise import salts, uniform, white_noise
from causalworld.models.heart.imaging.ventricle import (
    Beat,
    HeartState,
    Pose,
    Ventricle,
    beat,
    draw_pose,
    end_diastole,
)

NOISE_LEVEL = 4.5  # in grey levels
PIXEL_NOISE_MS = 14.0
PATCHINESS_MS, PATCHINESS_PER_SD = 32.0, 9.0
T1_FIELD_POWER = 0.1  # a T1 map is a fit to several images, which cancels most of their gain
# Rows, and whether they move. A cavity of 360 mL with a wall of 10 mm stays in the middle band.
_BANDS = ((slice(0, 20), False), (slice(20, 100), True), (slice(100, SIZE), False))

Maps = TypeVar("Maps")


class _Setup(NamedTuple):
    lv: Ventricle
    cycle: Beat
    anatomy: phantom.Anatomy
    shading: Array
    noise_salts: Array
    t1map: Array


def render_scan(heart: HeartState, seed: int, visit: int = 1, donors: Sequence[Path] = ()) -> MriScan:
    """Scan a heart. Pose, anatomy and noise come from the person's seed and the visit alone.

    With `donors` from `acdc.find_donors`, one of them takes the place of the phantom.
    """
    heart = HeartState(*(np.asarray(value, np.float32) for value in heart))
    setup = _prepare(heart, salts(seed, 0, 6), salts(seed, visit, 6))
    cine = _donor_cine(setup, acdc.load_donor(donors[seed % len(donors)])) if donors else _phantom_cine(setup)
    return MriScan(np.asarray(cine), np.asarray(setup.t1map))


# Compiled apart from the frames, or XLA would work the still maps out again for each frame.
@jax.jit
def _prepare(heart: HeartState, own: Array, today: Array) -> _Setup:
    pose = draw_pose(own[0], today[0])
    lv = end_diastole(heart, pose)
    field = gain(jnp.asarray(heart.scanner_field))
    # The surface coil lies on the front of the chest.
    coil = jnp.array([0, -0.16, -0.1, 0, 0, 0]) + 0.07 * uniform(today[1], 6)
    return _Setup(
        lv=lv,
        cycle=beat(heart),
        anatomy=phantom.draw_anatomy(heart, pose, lv, own[1:5]),
        shading=field * gain(coil),
        noise_salts=today[3:],
        t1map=field**T1_FIELD_POWER * _t1map(heart, pose, lv, own[5], today[2]),
    )


def _t1map(heart: HeartState, pose: Pose, lv: Ventricle, person: Array, scan: Array) -> Array:
    """End-diastolic maps in ms, NaN outside the myocardium, whose mean is `native_t1`.

    The level drifts from scan to scan; the patchiness of fibrosis does not.
    """
    depth = ((lv.radius - lv.endo) / (lv.epi - lv.endo))[:, 0]
    muscle = (depth >= 0) & (depth <= 1)

    # Patches favour the mid-wall, the septum and the points where the right ventricle inserts.
    # In a territory that hardly moves they run together under the endocardium, as a scar.
    insertions = jnp.exp(-(((lv.cos + 0.4) / 0.25) ** 2))
    patches = jax.nn.softplus(2 * texture(person, 5.0, pose.x, pose.y) + 1.5 * insertions - lv.cos - 1)
    scar = 25 * jnp.clip(0.8 - jnp.asarray(heart.regional_motion), 0.0, 0.4) * lv.sector * (1.2 - depth)
    pattern = patches * (0.5 + 2 * depth * (1 - depth)) + scar
    pattern -= pattern.mean(where=muscle)
    pattern /= jnp.sqrt((pattern**2).mean(where=muscle))

    patchiness = 4 * jax.nn.softplus((PATCHINESS_MS + PATCHINESS_PER_SD * heart.t1_heterogeneity) / 4)
    t1 = heart.native_t1 + patchiness * pattern + PIXEL_NOISE_MS * white_noise(scan, depth.shape)
    return jnp.where(muscle, t1, jnp.nan)


@jax.jit
def _phantom_cine(setup: _Setup) -> Array:
    """Only the rows that the heart can reach are painted for each frame."""
    bands = []
    for (rows, moves), salt in zip(_BANDS, setup.noise_salts, strict=True):
        lv, anatomy, shading = _crop((setup.lv, setup.anatomy, setup.shading), rows)
        signal = phantom.draw_frames(anatomy, lv, setup.cycle) if moves else anatomy.chest
        bands.append(_acquire(signal * shading, salt))
    return jnp.concatenate(bands, axis=-2)


def _crop(maps: Maps, rows: slice) -> Maps:
    cropped: Maps = jax.tree.map(lambda each: each[..., rows, :] if each.shape[-1] == SIZE else each, maps)
    return cropped


@jax.jit
def _donor_cine(setup: _Setup, donor: acdc.Donor) -> Array:
    return _acquire(acdc.warp_frames(donor, setup.lv, setup.cycle) * setup.shading, setup.noise_salts[0])


def _acquire(signal: Array, salt: Array) -> Array:
    """A magnitude image, in which noise lifts the air above zero."""
    noisy = jnp.abs(signal + NOISE_LEVEL * white_noise(salt, (SLICES, FRAMES, *signal.shape[2:])))
    return jnp.minimum(noisy + 0.5, 255.0).astype(jnp.uint8)
