"""A short-axis bSSFP view of the chest, made from no outside data.

Blood and fat are bright, muscle is dark grey and lung is black. The chest wall is at the upper left,
the right ventricle lies against it, and liver and stomach lie below the diaphragm.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from causalworld.models.heart.imaging.grid import inside, paint, texture
from causalworld.models.heart.imaging.noise import uniform
from causalworld.models.heart.imaging.ventricle import (
    Beat,
    HeartState,
    Pose,
    Ventricle,
    moving_walls,
    slice_radii,
)

AIR, LUNG, BONE, MUSCLE, MYOCARDIUM, LIVER = 1.0, 10.0, 30.0, 44.0, 52.0, 72.0
FLUID, BLOOD, FAT = 150.0, 185.0, 205.0
RV_WALL_MM = 2.6


def _by_slice(basal: float, mid: float, apical: float) -> Array:
    return jnp.array([basal, mid, apical]).reshape(-1, 1, 1, 1)


class Anatomy(NamedTuple):
    """All that does not move, worked out once for the 25 frames."""

    chest: Array
    rv_depth: Array  # of the right ventricle's cavity along each ray; negative where it has none
    fat_depth: Array
    trabeculae: Array
    blood: Array
    myocardium: Array
    fat: Array
    papillary: Array  # (muscle, [u, v, radius], slice, 1, 1, 1), at end-diastole


def draw_anatomy(heart: HeartState, pose: Pose, lv: Ventricle, person: Array) -> Anatomy:
    own = uniform(person[0], 12)
    coarse, medium, fine = (
        texture(salt, grain, pose.x, pose.y)[:, None]
        for salt, grain in zip(person[1:], (26, 8, 2.6), strict=True)
    )
    radii = slice_radii(heart).reshape(-1, 1, 1, 1)
    size = radii + heart.wall_t
    reach = (1 + 0.1 * own[0]) * _by_slice(1.0, 0.92, 0.68) * (14 + 0.6 * radii)
    rv_depth = _right_ventricle(lv, size, reach) + 0.9 * coarse + 0.4 * medium - lv.epi
    grooves = jnp.exp(-jnp.minimum(((rv_depth + 1) / 7) ** 2, 20.0))
    fat_depth = (2.5 + 0.6 * own[1]) * (1 + 1.3 * grooves + 0.25 * coarse + 0.15 * medium)
    directions = jnp.array([-0.62, 1.1]) + 0.15 * own[2:4]  # anterolateral and inferomedial
    papillary = jnp.stack(
        [
            jnp.stack(
                [0.74 * radii * jnp.cos(turn), 0.74 * radii * jnp.sin(turn), _by_slice(0, 1, 0) * girth]
            )
            for turn, girth in zip(directions, 2.1 + 0.3 * heart.wall_t + 0.4 * own[4:6], strict=True)
        ]
    )
    return Anatomy(
        chest=_chest(lv, size[0] + reach[0], size[0], own[6:], coarse, medium, fine),
        rv_depth=rv_depth,
        fat_depth=fat_depth,
        trabeculae=jnp.clip(fine - 0.15, 0.0, 1.0) * _by_slice(0.5, 0.75, 0.9),
        blood=BLOOD * (1 + 0.02 * medium + 0.02 * coarse),
        myocardium=MYOCARDIUM * (1 + 0.04 * medium + 0.04 * fine),
        fat=FAT * (0.9 + 0.05 * medium + 0.05 * fine),
        papillary=papillary,
    )


def draw_frames(anatomy: Anatomy, lv: Ventricle, cycle: Beat) -> Array:
    """The noiseless signal of every frame, painted from the outside in."""
    endo, epi = moving_walls(lv, cycle)
    rv = epi + anatomy.rv_depth * (1 - 1.05 * cycle.shortening)
    surface = jnp.maximum(epi, rv + RV_WALL_MM) - lv.radius
    image = paint(anatomy.chest, inside(surface + anatomy.fat_depth + 1.6), 0.5 * MUSCLE)  # pericardium
    image = paint(image, inside(surface + anatomy.fat_depth), anatomy.fat)
    image = paint(image, inside(surface), anatomy.myocardium)

    rv_open = 1 - anatomy.trabeculae * inside(lv.radius - rv + 6, 9.0)
    rv_pool = 0.93 * inside(jnp.minimum(rv - lv.radius, lv.radius - epi)) * rv_open
    lv_pool = inside(endo - lv.radius) * (1 - 0.4 * anatomy.trabeculae * inside(lv.radius - endo + 2, 4.0))
    for u, v, girth in anatomy.papillary:
        scale = 1 - cycle.shortening
        squared = (lv.u - u * scale) ** 2 + (lv.v - v * scale) ** 2 - 12 * anatomy.trabeculae
        lv_pool *= 1 - (girth > 0) * inside((girth**2 * cycle.bulk - squared) * (0.5 / (girth + 0.1)))
    return paint(image, rv_pool + lv_pool, anatomy.blood)


def _right_ventricle(lv: Ventricle, size: Array, reach: Array) -> Array:
    """Where each ray leaves an egg that overlaps the septum. What sticks out is the crescent."""
    across, along = 0.6 * size + 0.46 * reach, 0.58 * size + 0.68 * reach
    centre_u, centre_v = across - size - 0.92 * reach, -0.1 * size
    # The shear draws out the acute margin, along the diaphragm.
    ray_u, ray_v = (lv.cos + 0.36 * lv.sin) / across, lv.sin / along
    from_u, from_v = centre_u / across, centre_v / along
    a, b = ray_u**2 + ray_v**2, ray_u * from_u + ray_v * from_v
    return (b + jnp.sqrt(jnp.maximum(b**2 - a * (from_u**2 + from_v**2 - 1), 0.0))) / a


def _chest(
    lv: Ventricle, front: Array, floor: Array, own: Array, coarse: Array, medium: Array, fine: Array
) -> Array:
    u, v = lv.u + 1.3 * coarse, lv.v - 1.3 * coarse
    vessels = jnp.clip(fine + 0.5 * medium - 1.45, 0.0, 1.2)
    image = LUNG * (1 + 0.2 * medium + 0.2 * fine) + 45 * vessels

    # Mediastinal fat fills the corner between the heart, the sternum and the diaphragm.
    pad = _ellipse(u + 0.7 * front, v - 0.45 * floor, 0.62 * front, 1.35 * floor)
    image = paint(image, inside(pad), FAT * (0.72 + 0.07 * medium + 0.06 * fine))

    floor = floor * _by_slice(0.98, 0.92, 0.8)
    below = v - floor + 0.06 * u - 0.0022 * u**2
    abdomen = FAT * (0.62 + 0.07 * medium + 0.06 * fine)
    liver = _ellipse(u + 48 + 6 * own[0], v - floor - 52, 76 - _by_slice(0, 5, 12), 66)
    veins = jnp.clip(medium + 0.35 * fine - 1.7, 0.0, 0.8)
    abdomen = _organ(abdomen, liver, LIVER * (1 + 0.04 * fine + 0.04 * coarse) + 100 * veins)
    abdomen = _organ(
        abdomen, _ellipse(u - 92, v - floor - 50, 22, 38), 1.3 * LIVER * (1 + 0.04 * fine)
    )  # spleen
    stomach = _ellipse(u - 42 - 4 * own[1], v - floor - 32, 24 + 3 * own[2], 21 + _by_slice(0, 2, 4))
    abdomen = _organ(abdomen, stomach, 1.3 * MUSCLE)
    contents = paint(
        FLUID * (1 + 0.1 * medium + 0.06 * fine), inside(0.5 * (v - floor) + 14 + 4 * own[1] - 0.75 * u), LUNG
    )
    abdomen = paint(abdomen, inside(stomach - 5 + 1.2 * fine), contents)
    image = paint(paint(image, inside(below), MUSCLE), inside(below - 3), abdomen)

    # The rib cage is an ellipse whose front touches the right ventricle.
    wall = -_ellipse(lv.u + front + 5 - 125 + 0.6 * coarse, lv.v - 22, 125, 150 + 12 * own[3])
    muscle, fat = 15 + 3 * own[4] + 1.2 * coarse, 11 + 5 * own[5]
    image = paint(image, inside(wall + 2), 0.75 * FAT * (1 + 0.12 * medium))
    streaks = jnp.clip(1.2 - jnp.abs(wall - 0.68 * muscle), 0.0, 1.0) * jnp.clip(0.6 + 0.4 * medium, 0.0, 1.0)
    image = paint(image, inside(wall), MUSCLE * (1 + 0.1 * fine) + 90 * streaks)
    along = (
        lv.v + 0.7 * jnp.where(lv.v < 22, -1, 1) * (lv.u + front) + 9 * own[0] + _by_slice(0, 6, 12)
    ) / 36
    rib = _ellipse(36 * (along - jnp.round(along)), wall - 4.8, 8.5, 4.2)
    image = paint(paint(image, inside(rib), 0.4 * BONE), inside(rib - 1.6), 2.6 * BONE)
    image = _organ(image, wall - muscle, FAT * (1 + 0.04 * fine + 0.03 * medium))
    image = paint(image, inside(wall - muscle - fat), 1.5 * MUSCLE)  # skin
    return paint(image, inside(wall - muscle - fat - 1.8), AIR)


def _ellipse(u: Array, v: Array, half_u: Array | float, half_v: Array | float) -> Array:
    """Roughly how far inside an ellipse each point is."""
    level = jnp.sqrt((u / half_u) ** 2 + (v / half_v) ** 2 + 1e-6)
    slope = jnp.sqrt((u / half_u**2) ** 2 + (v / half_v**2) ** 2 + 1e-9)
    return (1 - level) * level / slope


def _organ(image: Array, depth: Array, tissue: Array | float) -> Array:
    """Paint with the dark outline that bSSFP draws where fat meets water."""
    return paint(image, inside(depth), tissue) * (1 - 0.65 * jnp.clip(1 - jnp.abs(depth) / 2, 0.0, 1.0))
