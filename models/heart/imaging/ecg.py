"""Resting 12-lead ECGs whose intervals and voltages are those of the table."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from causalworld.base.errors import InputError
from causalworld.models.heart.imaging.noise import generator

Signal = NDArray[np.float64]

LEADS = ("I", "II", "III", "aVR", "aVL", "aVF", "V1", "V2", "V3", "V4", "V5", "V6")
SAMPLE_RATE_HZ, SECONDS = 500, 10
_UNITS_PER_MV = 1000
_SLOWEST_RATE = 20
_V1, _V5 = 2, 6

# Heights in mV in the eight independent leads: I, II and V1 to V6.
_P = np.array([0.08, 0.14, 0.05, 0.06, 0.06, 0.06, 0.06, 0.06])
_T = np.array([0.22, 0.32, -0.04, 0.45, 0.45, 0.40, 0.32, 0.24])
_LBBB_T = np.array([-0.20, -0.12, 0.50, 0.60, 0.48, 0.15, -0.25, -0.28])
# A QRS is a sum of deflections, each with its start and end as fractions of the QRS.
_NARROW = (
    (0.0, 0.32, [-0.07, -0.08, 0.20, 0.35, 0.25, 0.0, -0.09, -0.09]),
    (0.16, 0.74, [0.70, 1.10, -0.25, 0.15, 0.70, 1.40, 1.45, 1.10]),
    (0.42, 1.0, [-0.12, -0.22, -0.85, -1.35, -0.95, -0.55, -0.28, -0.14]),
)
_LBBB = (
    (0.0, 0.66, [0.62, 0.45, -1.35, -1.70, -1.40, -0.45, 0.85, 0.85]),
    (0.34, 1.0, [0.70, 0.50, -1.00, -1.25, -0.95, -0.10, 1.00, 1.00]),
)
_INFERIOR_Q = (0.0, 0.46, [0.0, -0.55, 0.0, 0.0, 0.0, 0.0, 0.0, -0.05])


class EcgFeatures(NamedTuple):
    hr: float  # beats a minute
    pr: float  # ms
    qrs: float  # ms
    qt: float  # ms
    lvh_voltage_mv: float  # Sokolow-Lyon: S in V1 plus R in V5
    qwave: bool  # an old inferior infarct
    lbbb: bool


def render_ecg(features: EcgFeatures, seed: int) -> Signal:
    """Ten seconds in mV, as (sample, lead)."""
    rng = generator(seed, "ecg")
    time = np.arange(SECONDS * SAMPLE_RATE_HZ) * 1000 / SAMPLE_RATE_HZ
    breath = 2 * np.pi * rng.uniform(0.2, 0.3) / 1000
    interval = 60_000 / max(features.hr, _SLOWEST_RATE)
    onsets = interval * (np.arange(-1, time[-1] / interval + 1) + rng.uniform())
    onsets += 0.012 * interval * np.sin(breath * onsets + rng.uniform(0, 2 * np.pi))  # sinus arrhythmia
    build = rng.lognormal(0, 0.12, 8)
    since_qrs = time[:, None] - onsets

    p_wave = _deflection(since_qrs, -features.pr, min(105 - features.pr, -20)).sum(axis=1)
    t_start = max(features.qrs, features.qt - 230)
    t_wave = _deflection(since_qrs, t_start, features.qt, skew=1.45).sum(axis=1)
    leads = build * (np.outer(p_wave, _P) + np.outer(t_wave, _LBBB_T if features.lbbb else _T))

    one_beat = build * _qrs(np.linspace(0, 1, 200)[:, None], features)
    scale = features.lvh_voltage_mv / (one_beat[:, _V5].max() - one_beat[:, _V1].min())
    leads += (
        build * np.where(np.arange(8) < _V1, scale**0.5, scale) * _qrs(since_qrs / features.qrs, features)
    )

    wander = np.sin(breath * time[:, None] + rng.uniform(0, 2 * np.pi, 8))
    leads += 0.025 * wander + rng.normal(0, 0.005, leads.shape)
    one, two = leads[:, 0], leads[:, 1]
    limbs = [one, two, two - one, -(one + two) / 2, one - two / 2, two - one / 2]
    return np.column_stack([*limbs, leads[:, _V1:]]).round(3)


def write_ecg(folder: Path, name: str, signal: Signal) -> None:
    """Write the WFDB record `name`.hea and `name`.dat. The `wfdb` package takes longer over one than a scan does."""
    samples = np.round(signal * _UNITS_PER_MV).astype("<i2")
    checksums = samples.sum(axis=0, dtype=int) % 2**16
    header = [f"{name} {len(LEADS)} {SAMPLE_RATE_HZ} {len(samples)}"] + [
        # The file, its format, the gain and baseline, the bits and zero of the converter, and a block size of 0.
        f"{name}.dat 16 {_UNITS_PER_MV}(0)/mV 16 0 {first} {checksum} 0 {lead}"
        for lead, first, checksum in zip(LEADS, samples[0], checksums, strict=True)
    ]
    (folder / f"{name}.hea").write_bytes("".join(f"{line}\n" for line in header).encode())
    (folder / f"{name}.dat").write_bytes(samples.tobytes())


def read_ecg(record: Path) -> Signal:
    """`record` is the path of a WFDB record's files, less their suffix."""
    import wfdb

    try:
        return np.asarray(wfdb.rdsamp(str(record))[0])
    except (ValueError, IndexError) as error:
        raise InputError(f"cannot read the ECG {record}: its .hea or .dat file is damaged") from error


def _qrs(progress: Signal, features: EcgFeatures) -> Signal:
    parts = [*(_LBBB if features.lbbb else _NARROW), *([_INFERIOR_Q] if features.qwave else [])]
    shapes = np.column_stack([_deflection(progress, start, end).sum(axis=1) for start, end, _ in parts])
    return np.asarray(shapes @ np.array([heights for _, _, heights in parts]))


def _deflection(time: Signal, start: float, end: float, skew: float = 1.0) -> Signal:
    """A hump of height 1 that is exactly zero outside its interval."""
    progress = (time - start) / (end - start)
    during = (progress > 0) & (progress < 1)
    hump = np.zeros_like(time)
    hump[during] = np.sin(np.pi * progress[during] ** skew) ** 1.5
    return hump
