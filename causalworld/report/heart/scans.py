"""Three people's scans, from the least to the most diseased by the built-in phenotype."""

from collections.abc import Callable
from io import BytesIO
from operator import itemgetter

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Normalize, to_hex
from PIL import Image

from causalworld.base.arrays import Array
from causalworld.core.world import World
from causalworld.models.heart.imaging.files import load_scan, scan_files
from causalworld.models.heart.imaging.grid import FRAMES, SIZE, MriScan
from causalworld.report.figures import data_uri
from causalworld.report.observed import Observed

T1_WINDOW_MS = (800, 1150)
_T1_COLOURS = colormaps["inferno"]
T1_SCALE = [to_hex(_T1_COLOURS(step)) for step in np.linspace(0, 1, 9)]

_PERCENTILES = {"Low": 2, "Middle": 50, "High": 99}
_MID_CAVITY, _END_SYSTOLE = 1, 9
_CLOSE_UP = 64  # pixels


def cases(observed: Observed, world: World | None) -> list[dict[str, object]]:
    """From the release's files if it has pixels, or else drawn by the world."""
    scan_of = _scanner(observed, world)
    people = observed.people.join(observed.organ)
    # A copy of a release may hold only some of its scans.
    imaged = observed.phenotype.reindex(people.index[people["imaged"] == 1]).dropna()
    ranked = imaged.sort_values(kind="stable").index
    if scan_of is None or ranked.empty:
        return []
    chosen = {ranked[len(ranked) * percentile // 100]: rank for rank, percentile in _PERCENTILES.items()}
    rates = observed.release.table("ecg_features")["hr"]
    return [
        {"subject": subject, "rank": rank, "person": people.loc[subject]}
        | _pictures(scan_of(subject), rates[subject])
        for subject, rank in chosen.items()
    ]


def _scanner(observed: Observed, world: World | None) -> Callable[[str], MriScan] | None:
    if observed.has_pixels:
        files = scan_files(observed.release.path)
        return lambda subject: load_scan(files[subject])
    if world:
        return lambda subject: MriScan(*itemgetter(*MriScan._fields)(world.images(subject)))
    return None


def _pictures(scan: MriScan, heart_rate: float) -> dict[str, object]:
    white = np.percentile(scan.cine[_MID_CAVITY], 99.7)
    frames = np.minimum(scan.cine[_MID_CAVITY] * (255 / white), 255).astype(np.uint8)
    heart = _close_up(~np.isnan(scan.t1map[_MID_CAVITY]))
    return {
        "beating": _picture(*frames, frame_ms=round(60_000 / heart_rate / FRAMES)),
        "end_diastole": _picture(frames[0][heart]),
        "end_systole": _picture(frames[_END_SYSTOLE][heart]),
        "t1_map": _picture(_t1_over(frames[0], scan.t1map[_MID_CAVITY])[heart]),
    }


def _close_up(myocardium: Array) -> tuple[slice, ...]:
    corner = np.clip(np.argwhere(myocardium).mean(axis=0).astype(int) - _CLOSE_UP // 2, 0, SIZE - _CLOSE_UP)
    return tuple(slice(start, start + _CLOSE_UP) for start in corner)


def _t1_over(frame: Array, t1map: Array) -> Array:
    coloured = _T1_COLOURS(Normalize(*T1_WINDOW_MS)(t1map), bytes=True)[..., :3]
    return np.where(np.isnan(t1map)[..., None], frame[..., None] // 3, coloured)


def _picture(*frames: Array, frame_ms: int = 0) -> str:
    """A still, or a loop if there are several frames."""
    first, *rest = map(Image.fromarray, frames)
    file = BytesIO()
    first.save(
        file, "WEBP", save_all=True, append_images=rest, duration=frame_ms, quality=90, lossless=not rest
    )
    return data_uri("webp", file)
