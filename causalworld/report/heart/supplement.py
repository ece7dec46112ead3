"""The scans, the ECG and the heart's rows of the realism table."""

from causalworld.core.world import World
from causalworld.report.heart import ecg, realism, scans
from causalworld.report.observed import Observed
from causalworld.report.supplement import Section, Supplement


def heart_supplement(observed: Observed, world: World | None) -> Supplement:
    sections = [Section("ecg", "ECG", "heart/ecg.html.jinja", ecg.tracing(observed, world))]
    if cases := scans.cases(observed, world):
        content = {"cases": cases, "t1_window": scans.T1_WINDOW_MS, "t1_scale": scans.T1_SCALE}
        sections.insert(0, Section("scans", "Scans", "heart/scans.html.jinja", content))
    return Supplement(sections, realism.compare(observed), realism.NOTES)
