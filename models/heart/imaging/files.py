"""Scans on disk: the release's .npz files, and NIfTI for other tools."""

import re
import threading
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from causalworld.base.errors import InputError, unknown
from causalworld.base.output import new_path
from causalworld.base.progress import Progress, unreported
from causalworld.formats.tables import require_space
from causalworld.models.heart.imaging.grid import FRAMES, PIXEL_MM, SIZE, SLICE_GAP_MM, SLICES, MriScan

SCAN_FOLDERS = {1: "imaging", 2: "imaging_visit2"}
SCAN_BYTES = SLICES * SIZE * SIZE * (FRAMES + 4) + 4096
_SHAPES = ((SLICES, FRAMES, SIZE, SIZE), (SLICES, SIZE, SIZE))
# NumPy parses an array's header with `ast`, which can fail in Python 3.11 if two threads use it at once.
_one_at_a_time = threading.Lock()


def check_visit(visit: int) -> None:
    if visit not in SCAN_FOLDERS:
        raise InputError(f"there is no visit {visit!r:.40}; choose 1 or 2")


def checked_scan(cine: NDArray[np.uint8], t1map: NDArray[np.float32]) -> MriScan:
    if (shapes := (np.shape(cine), np.shape(t1map))) != _SHAPES:
        raise InputError(f"a cine stack and a T1 map have the shapes {_SHAPES}, not {shapes}")
    return MriScan(cine, t1map)


def scan_files(world: str | Path, visit: int = 1) -> dict[str, Path]:
    """Each scan of a visit by subject id. `world` is a world's folder, or its release."""
    check_visit(visit)
    for release in (Path(world) / "release", Path(world)):
        if (folder := release / SCAN_FOLDERS[visit]).is_dir():
            named = (path for path in folder.iterdir() if re.fullmatch(r"SUBJ_[0-9]+\.npz", path.name))
            return {path.stem: path for path in sorted(named)}
    raise InputError(f"{world} holds no scans; generate a world with --imaging pixels")


def save_scan(path: Path, scan: MriScan) -> None:
    np.savez(path, cine=scan.cine, t1map=scan.t1map)


def load_scan(path: str | Path) -> MriScan:
    try:
        with _one_at_a_time, Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            return checked_scan(arrays["cine"], arrays["t1map"])
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read the scan {path}: {error}") from error


def export_nifti(
    world: str | Path,
    out: str | Path,
    subjects: Sequence[str] | None = None,
    visit: int = 1,
    progress: Progress = unreported,
) -> int:
    """Write a release's scans as NIfTI, two files a person. Returns the number of people.

    The axes are column, row and slice, and for the cine stack then frame. The voxels have their true sizes, in mm.

    Args:
        world: The folder of a world that was saved with pixels, or of its release.
        out: A folder that does not exist yet.
        subjects: The ids of those to write. By default everyone with a scan.
        visit: 1 or 2.
        progress: Called with the people done and their total.
    """
    files = scan_files(world, visit)
    wanted = dict.fromkeys(
        [subjects] if isinstance(subjects, str) else files if subjects is None else subjects
    )
    for subject in wanted:
        if subject not in files:
            raise unknown("scanned subject", subject, files)
    with new_path(out, public=True) as folder:
        folder.mkdir()
        require_space(folder, len(wanted) * SCAN_BYTES)
        for done, subject in enumerate(wanted, 1):
            _save_nifti(folder, subject, load_scan(files[subject]))
            progress(done, len(wanted))
    return len(wanted)


def _save_nifti(folder: Path, name: str, scan: MriScan) -> None:
    """The axes are column, row, slice and frame."""
    import nibabel

    # Columns run to the patient's left, and rows down the screen as viewers show them.
    affine = np.diag([-PIXEL_MM, -PIXEL_MM, SLICE_GAP_MM, 1.0])
    for kind, voxels in (("cine", scan.cine.transpose(3, 2, 0, 1)), ("t1map", scan.t1map.T)):
        image = nibabel.Nifti1Image(voxels, affine)
        image.header.set_xyzt_units("mm")
        image.to_filename(folder / f"{name}_{kind}.nii.gz")
