"""Real anatomy: hearts from a user's own copy of ACDC, warped to a person's ventricle."""

import os
import zlib
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.ndimage import map_coordinates
from jax.typing import ArrayLike
from numpy.typing import NDArray
from scipy import ndimage

from causalworld.base.errors import InputError
from causalworld.models.heart.imaging.grid import AXIS_MM, PIXEL_MM, SIZE
from causalworld.models.heart.imaging.phantom import BLOOD, MYOCARDIUM
from causalworld.models.heart.imaging.ventricle import Beat, Ventricle, moving_walls
from causalworld.models.heart.traits import ACDC_VARIABLE

_RIGHT_VENTRICLE, _MUSCLE, _CAVITY = 1, 2, 3  # ACDC's labels
_LEVELS = np.array([0.2, 0.5, 0.75])  # from base to apex
_ANGLES = np.linspace(-np.pi, np.pi, 65)
_RAY_STEP_MM = 0.25
_STILL_BEYOND_MM = 60.0  # of the epicardium


class Donor(NamedTuple):
    """Three end-diastolic slices, centred on the cavity and turned so that the septum is at the left."""

    image: ArrayLike
    endo: ArrayLike  # (slice, angle), in mm
    epi: ArrayLike


def find_donors() -> tuple[Path, ...]:
    """The end-diastolic label file of each patient under $DTB_ACDC_ROOT."""
    root = os.environ.get(ACDC_VARIABLE)
    if not root:
        raise InputError(f"this world's scans use real anatomy; set {ACDC_VARIABLE} to your copy of ACDC")
    patterns = ("*/" * depth + "patient*/patient*_frame*_gt.nii*" for depth in range(3))
    found = [path for pattern in patterns for path in Path(root).expanduser().glob(pattern)]
    # The earlier of a patient's two labelled frames is end-diastole.
    earliest = {path.parent.name: path for path in sorted(found, reverse=True)}
    if not earliest:
        raise InputError(
            f"{ACDC_VARIABLE} is {root}, which holds no file like patient001/patient001_frame01_gt.nii.gz"
        )
    return tuple(path for _, path in sorted(earliest.items()))


@lru_cache(maxsize=150)  # all of ACDC, in 30 MB
def load_donor(label_file: Path) -> Donor:
    labels, spacing = _read_volume(label_file)
    image, _ = _read_volume(label_file.with_name(label_file.name.replace("_gt", "")))
    if image.shape != labels.shape:
        raise InputError(f"{label_file} has shape {labels.shape}, but its image has {image.shape}")
    areas = (labels == _CAVITY).sum(axis=(0, 1))
    usable = np.flatnonzero((areas > 0) & (labels == _MUSCLE).any(axis=(0, 1)))
    if len(usable) < len(_LEVELS) or not (labels == _RIGHT_VENTRICLE).any():
        raise InputError(
            f"{label_file} needs label 1 (right ventricle), and three slices with 2 (muscle) and 3 (cavity)"
        )
    if areas[usable[: len(usable) // 2]].mean() < areas[usable[len(usable) // 2 :]].mean():
        usable = usable[::-1]

    muscle, blood = (np.median(image[labels == label]) for label in (_MUSCLE, _CAVITY))
    if not blood > muscle:
        raise InputError(f"{label_file}: its image is not a bright-blood cine")
    image = np.maximum(MYOCARDIUM + (image - muscle) * (BLOOD - MYOCARDIUM) / (blood - muscle), 0)
    lateral = (_middle(labels == _CAVITY) - _middle(labels == _RIGHT_VENTRICLE)) * spacing
    lateral /= np.linalg.norm(lateral)
    to_voxels = np.array([lateral, [-lateral[1], lateral[0]]]) / spacing
    chosen = usable[np.round(_LEVELS * (len(usable) - 1)).astype(int)]
    slices = [_align(image[..., index], labels[..., index], to_voxels) for index in chosen]
    return Donor(*(np.array(part, np.float32) for part in zip(*slices, strict=True)))


def warp_frames(donor: Donor, lv: Ventricle, cycle: Beat) -> Array:
    """Stretch each ray, so that the donor's two borders land on the person's in every frame."""
    angle = jnp.arctan2(lv.sin, lv.cos)
    their_endo, their_epi = (
        jax.vmap(lambda radii: jnp.interp(angle, _ANGLES, radii))(jnp.asarray(border))[:, None]
        for border in (donor.endo, donor.epi)
    )
    endo, epi = moving_walls(lv, cycle)
    in_wall = their_endo + (lv.radius - endo) / (epi - endo) * (their_epi - their_endo)
    # Far from the heart the chest keeps its end-diastolic place.
    stillness = jnp.clip((lv.radius - epi) / _STILL_BEYOND_MM, 0.0, 1.0)
    outside = their_epi + lv.radius - epi - stillness * (lv.epi - epi)
    radius = jnp.select(
        [lv.radius < endo, lv.radius < epi], [lv.radius / endo * their_endo, in_wall], outside
    )
    rows, columns = (radius * side / PIXEL_MM + (SIZE - 1) / 2 for side in (lv.sin, lv.cos))
    slices = zip(jnp.asarray(donor.image), rows, columns, strict=True)
    return jnp.stack([map_coordinates(image, where, 1, "nearest") for image, *where in slices])


def _read_volume(path: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    import nibabel

    try:
        volume = nibabel.Nifti1Image.from_filename(path)
        voxels = volume.get_fdata()
    except (
        OSError,
        EOFError,
        zlib.error,
        nibabel.filebasedimages.ImageFileError,
        nibabel.spatialimages.HeaderDataError,
        nibabel.wrapstruct.WrapStructError,
    ) as error:
        raise InputError(f"cannot read {path} as NIfTI: {error}") from error
    if voxels.ndim != 3:
        raise InputError(f"{path} has shape {voxels.shape}; one frame has three dimensions")
    return voxels, np.array(volume.header.get_zooms()[:2])


def _middle(mask: NDArray[Any]) -> NDArray[Any]:
    return np.array(ndimage.center_of_mass(mask)[:2])


def _align(image: NDArray[Any], labels: NDArray[Any], to_voxels: NDArray[Any]) -> Donor:
    centre = _middle(labels == _CAVITY)

    def sample(values: NDArray[Any], u: NDArray[Any], v: NDArray[Any]) -> NDArray[Any]:
        where = centre + np.stack([u, v], axis=-1) @ to_voxels
        return np.asarray(ndimage.map_coordinates(values.astype(float), np.moveaxis(where, -1, 0), order=1))

    radii = np.arange(_RAY_STEP_MM / 2, 70, _RAY_STEP_MM)[:, None]
    endo, wall = (
        sample(labels == label, radii * np.cos(_ANGLES), radii * np.sin(_ANGLES)).sum(axis=0) * _RAY_STEP_MM
        for label in (_CAVITY, _MUSCLE)
    )
    return Donor(sample(image, *np.meshgrid(AXIS_MM, AXIS_MM)), endo, endo + wall)
