"""A 12-lead ECG in the standard layout, on paper ruled at 25 mm/s and 10 mm/mV."""

import numpy as np
from matplotlib.figure import Figure

from causalworld.base.arrays import Array
from causalworld.core.world import World
from causalworld.models.heart.imaging.ecg import (
    LEADS,
    SAMPLE_RATE_HZ,
    SECONDS,
    EcgFeatures,
    read_ecg,
    render_ecg,
)
from causalworld.report.figures import INK, WIDTH, svg
from causalworld.report.observed import Observed

_MM_A_SECOND, _MM_A_MV, _ROW_MM, _MARGIN_MM = 25, 10, 30, 15
_ROWS, _COLUMNS = 3, 4
_RHYTHM_LEAD = "II"


def tracing(observed: Observed, world: World | None) -> dict[str, object]:
    """That of the first person imaged, whose waveform a release with pixels holds."""
    subject = observed.people["imaged"].idxmax()
    features = observed.release.table("ecg_features").loc[subject]
    record = observed.release.path / "ecg" / subject
    if has_record := record.with_suffix(".hea").is_file():
        signal = read_ecg(record)
    elif world:
        signal = world.images(subject)["ecg"]
    else:
        signal = render_ecg(EcgFeatures(*features[list(EcgFeatures._fields)]), seed=0)
    recorded = has_record or world is not None  # If not, it is drawn from their row of the table.
    return {"subject": subject, "features": features, "picture": svg(_on_paper(signal)), "recorded": recorded}


def _on_paper(signal: Array) -> Figure:
    left, right = -_MARGIN_MM, SECONDS * _MM_A_SECOND + 5
    bottom, top = -_ROWS * _ROW_MM - _MARGIN_MM, _MARGIN_MM + 5
    figure = Figure(figsize=(WIDTH, WIDTH * (top - bottom) / (right - left)), facecolor="#fffafa")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()
    for step, colour, width in ((1, "#f9dfe0", 0.3), (5, "#efb3b7", 0.5)):
        axes.vlines(np.arange(left, right + 1, step), bottom, top, colour, linewidth=width)
        axes.hlines(np.arange(bottom, top + 1, step), left, right, colour, linewidth=width)

    x = np.arange(len(signal)) * _MM_A_SECOND / SAMPLE_RATE_HZ
    windows = np.split(np.arange(len(signal)), _COLUMNS)
    strips = [(lead, place % _ROWS, windows[place // _ROWS]) for place, lead in enumerate(LEADS)]
    for lead, row, window in [*strips, (_RHYTHM_LEAD, _ROWS, np.concatenate(windows))]:
        level = -row * _ROW_MM
        axes.plot(x[window], level + _MM_A_MV * signal[window, LEADS.index(lead)], color=INK, linewidth=0.7)
        axes.text(x[window[0]] + 1, level - 8, lead, weight="bold")
    for row in range(_ROWS + 1):  # the calibration pulse: 1 mV for 200 ms
        pulse = _MM_A_MV * np.array([0, 0, 1, 1, 0, 0]) - row * _ROW_MM
        axes.plot([-12, -10, -10, -5, -5, -3], pulse, color=INK, linewidth=0.7)
    return figure
