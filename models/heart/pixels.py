"""From a world's sites to its people's images: one person on demand, or a whole release."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from causalworld.base.arrays import Array
from causalworld.base.errors import InputError
from causalworld.base.threads import in_order
from causalworld.core.enrolment import first_enrolled
from causalworld.core.world import World, plan_of
from causalworld.models.heart.imaging.angiogram import Stenoses, render_angiogram
from causalworld.models.heart.imaging.ecg import EcgFeatures, render_ecg, write_ecg
from causalworld.models.heart.imaging.files import SCAN_FOLDERS, check_visit, save_scan
from causalworld.models.heart.imaging.grid import MriScan
from causalworld.models.heart.imaging.mri import render_scan
from causalworld.models.heart.imaging.reading import Reading, read_scan, table_of
from causalworld.models.heart.imaging.ventricle import HeartState
from causalworld.models.population import VISIT2
from causalworld.models.release.cohort import Cohort
from causalworld.models.trait_sites import reading_site, saturated

_ECGS, _ANGIOGRAMS = 200, 60
# However badly a scanner is tuned, the T1 that it reads stays one that a tissue could have.
_MOST_LOG_GAIN = 3.0
_NOTE = f"""\
# Images and signals

| Folder | Who | Contents |
|---|---|---|
| `imaging/`, `imaging_visit2/` | the imaged; those who returned | `cine` and `t1map`, in an `.npz` file each |
| `ecg/` | the first {_ECGS} imaged | 12 leads for 10 s at 500 Hz, as WFDB records |
| `angiograms/` | the {_ANGIOGRAMS} imaged with the most coronary calcium | `frame`, uint8, 192 x 192 |

`cine` is uint8, shaped (slice, frame, row, column). Its three short-axis slices run from base to apex, 20 mm
apart, and its pixels are 1.8 mm wide. The 25 frames span one beat, from end-diastole.
`t1map` is native T1 in ms on the same slices at end-diastole, and NaN outside the myocardium.
"""


@dataclass(frozen=True)
class Patient:
    """One person's values, and the seed of all that is theirs alone in an image."""

    name: str
    values: Mapping[str, Array]
    seed: int

    def scan(self, visit: int, donors: Sequence[Path]) -> MriScan:
        suffix = VISIT2 if visit == 2 else ""
        traits = ("cavity_r", "ef", "wall_t", "regional_motion", "diastolic_lag", "native_t1")
        field = self.values["scanner_field"]
        heart = HeartState(
            **{trait: self.values[trait + suffix] for trait in traits},
            t1_heterogeneity=saturated(self.values[reading_site("t1", suffix)]),
            scanner_field=field / max(1, np.abs(field).sum() / _MOST_LOG_GAIN),
        )
        return render_scan(heart, self.seed, visit, donors)

    def ecg(self) -> Array:
        features = EcgFeatures(*(self.values[field].item() for field in EcgFeatures._fields))
        return render_ecg(features, self.seed)

    def angiogram(self) -> Array:
        stenoses = Stenoses(*(self.values[f"stenosis_{vessel}"].item() for vessel in Stenoses._fields))
        return render_angiogram(stenoses, self.seed)


def images_of(world: World, subject_id: str, donors: Sequence[Path], visit: int) -> dict[str, Array]:
    check_visit(visit)
    match = re.fullmatch(r"SUBJ_0*([1-9][0-9]{0,8})", str(subject_id))
    if not match:
        raise InputError(f"{subject_id!r:.40} is not a subject id; they run from SUBJ_00001")
    place = int(match[1])
    person = int(first_enrolled(world, place)[-1]) if world.enrolment else place - 1
    alone = Cohort(
        pd.Index([subject_id]), np.array([person]), world.draw(1, start=person), plan_of(world).streams
    )
    (patient,) = _patients(alone)
    images = {name: np.array(pixels) for name, pixels in patient.scan(visit, donors)._asdict().items()}
    return images | {"ecg": patient.ecg(), "angiogram": patient.angiogram()} if visit == 1 else images


def write_images(
    release: Path, cohort: Cohort, donors: Sequence[Path], after_each: Callable[[], None]
) -> pd.DataFrame:
    """Write every image, and measure the first visit's scans while they are at hand."""
    imaged, readings = cohort.having("imaged"), list[Reading]()
    referred = imaged.take(np.argsort(-imaged["cac_agatston"], kind="stable")[:_ANGIOGRAMS])
    (release / "images.md").write_bytes(_NOTE.encode())
    for folder in (*SCAN_FOLDERS.values(), "ecg", "angiograms"):
        (release / folder).mkdir()

    def write_scan(visit: int, patient: Patient) -> Reading | None:
        scan = patient.scan(visit, donors)
        save_scan(release / SCAN_FOLDERS[visit] / f"{patient.name}.npz", scan)
        return read_scan(*scan) if visit == 1 else None

    def note(reading: Reading | None) -> None:
        if reading:
            readings.append(reading)
        after_each()

    def write_angiogram(patient: Patient) -> None:
        np.savez(release / "angiograms" / f"{patient.name}.npz", frame=patient.angiogram())

    in_order(partial(write_scan, 1), _patients(imaged), note)
    in_order(partial(write_scan, 2), _patients(cohort.having("returned")), note)
    in_order(
        lambda each: write_ecg(release / "ecg", each.name, each.ecg()), _patients(imaged.take(slice(_ECGS)))
    )
    in_order(write_angiogram, _patients(referred))
    return table_of(readings, imaged.ids)


def _patients(cohort: Cohort) -> Iterator[Patient]:
    for row, (name, person) in enumerate(zip(cohort.ids, cohort.people, strict=True)):
        seed = int.from_bytes(cohort.streams.rng(f"images/{person}").bytes(16))
        yield Patient(name, {site: values[row] for site, values in cohort.sites.items()}, seed)
