"""The scanner's grid, and the smooth fields that are drawn on it."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from causalworld.models.heart.imaging.noise import white_noise

SLICES, FRAMES, SIZE = 3, 25, 128
PIXEL_MM = 1.8
SLICE_GAP_MM = 20.0
SLICE_DEPTH_MM = 15.0 + SLICE_GAP_MM * np.arange(SLICES)  # below the base: basal, mid, apical
AXIS_MM = ((np.arange(SIZE) - (SIZE - 1) / 2) * PIXEL_MM).astype(np.float32)


class MriScan(NamedTuple):
    cine: NDArray[np.uint8]  # (slice, frame, row, column), from base to apex and from end-diastole
    t1map: NDArray[np.float32]  # (slice, row, column) in ms, NaN outside the myocardium


def inside(depth_mm: Array, blur_mm: float = 1.3 * PIXEL_MM) -> Array:
    """The share of a pixel that lies inside an edge, given how far inside its centre is."""
    return jnp.clip(0.5 + depth_mm * (1 / blur_mm), 0.0, 1.0)


def paint(image: Array, cover: Array, tissue: Array | float) -> Array:
    return image + cover * (tissue - image)


def texture(salt: Array, grain_mm: float, x_shift: Array, y_shift: Array) -> Array:
    """A smooth random field of unit variance for each slice, which moves with the person."""
    knots = np.arange(-140.0, 130.0, grain_mm, dtype=np.float32)

    def basis(shift: Array) -> Array:
        bumps = jnp.exp(-jnp.minimum(((AXIS_MM[:, None] - shift - knots) / grain_mm) ** 2, 30.0))
        return bumps / jnp.sqrt((bumps**2).sum(axis=1, keepdims=True))

    rows = basis(y_shift) @ white_noise(salt, (knots.size, SLICES * knots.size))
    field = rows.reshape(-1, knots.size) @ basis(x_shift).T
    return field.reshape(SIZE, SLICES, SIZE).swapaxes(0, 1)


def gain(coefficients: Array) -> Array:
    """exp(c0 + c1 x + c2 y + c3 xy + c4 x^2 + c5 y^2), with x and y from -1 to 1 across the image."""
    x = jnp.linspace(-1, 1, SIZE)
    y = x[:, None]
    c = coefficients
    return jnp.exp(c[0] + c[1] * x + c[2] * y + c[3] * x * y + c[4] * x**2 + c[5] * y**2)
