import neurokit2
import numpy as np
import pandas as pd
import pytest
import wfdb
from scipy.ndimage import map_coordinates

from causalworld.models.heart.imaging.angiogram import Stenoses, coronary_tree, render_angiogram
from causalworld.models.heart.imaging.ecg import LEADS, EcgFeatures, render_ecg, write_ecg

NORMAL = EcgFeatures(hr=66, pr=158, qrs=88, qt=400, lvh_voltage_mv=2.2, qwave=False, lbbb=False)


def intervals_by_neurokit(record):
    lead = neurokit2.signal_filter(record.p_signal[:, record.sig_name.index("II")], record.fs, 0.5, 60)
    peaks = neurokit2.ecg_peaks(lead, record.fs)[1]["ECG_R_Peaks"]
    waves = neurokit2.ecg_delineate(lead, peaks, record.fs, method="prominence")[1]

    def after_r(name, usual):
        marks = np.array(waves[f"ECG_{name}"], float)
        marks = marks[~np.isnan(marks)]
        nearest = peaks[np.abs(marks[:, None] - usual * record.fs / 1000 - peaks).argmin(axis=1)]
        return np.median(marks - nearest) * 1000 / record.fs

    start = after_r("R_Onsets", 0)
    return {
        "hr": 60 * record.fs / np.diff(peaks).mean(),
        "pr": start - after_r("P_Onsets", -200),
        "qrs": after_r("R_Offsets", 0) - start,
        "qt": after_r("T_Offsets", 350) - start,
    }


def test_neurokit_finds_the_tables_intervals_in_the_wfdb_records(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        rng.normal([66, 160, 90, 405], [9, 22, 12, 26], (24, 4)), columns=["hr", "pr", "qrs", "qt"]
    )
    for index, row in table.iterrows():
        write_ecg(tmp_path, f"SUBJ_{index}", render_ecg(NORMAL._replace(**row), index))
    measured = pd.DataFrame(
        intervals_by_neurokit(wfdb.rdrecord(tmp_path / f"SUBJ_{index}")) for index in table.index
    )
    assert (measured.corrwith(table) > 0.95).all()
    # Its QRS runs from the trough of Q to the trough of S, so it is shorter than the whole complex.
    assert ((measured - table).abs().mean()[["hr", "pr", "qt"]] < [0.5, 15, 15]).all()


def test_a_record_reads_back_exactly_and_obeys_einthoven(tmp_path):
    signal = render_ecg(NORMAL, 1)
    write_ecg(tmp_path, "SUBJ_00001", signal)
    record = wfdb.rdrecord(tmp_path / "SUBJ_00001")
    np.testing.assert_array_equal(record.p_signal, signal)
    assert (record.fs, record.sig_len, tuple(record.sig_name)) == (500, 5000, LEADS)
    np.testing.assert_allclose(signal[:, 0] + signal[:, 2], signal[:, 1], atol=0.0015)


def leads(**change):
    return pd.DataFrame(render_ecg(NORMAL._replace(**change), 2), columns=LEADS)


@pytest.mark.parametrize(("qrs", "lbbb"), [(75, False), (105, False), (150, True)])
def test_the_whole_qrs_lasts_as_long_as_the_table_says(qrs, lbbb):
    # Voltage scales the QRS alone, so a difference leaves nothing else.
    complexes = leads(qrs=qrs, lbbb=lbbb, lvh_voltage_mv=4) - leads(qrs=qrs, lbbb=lbbb)
    edges = np.flatnonzero(np.diff(complexes.abs().max(axis=1) > 0, prepend=False, append=False))
    assert 2 * np.median(edges[1::2] - edges[::2]) == pytest.approx(qrs, abs=3)


@pytest.mark.parametrize("lbbb", [False, True])
@pytest.mark.parametrize("voltage", [1.2, 4.0])
def test_sokolow_lyon_voltage(voltage, lbbb):
    ecg = leads(lvh_voltage_mv=voltage, lbbb=lbbb)
    assert ecg.V5.max() - ecg.V1.min() == pytest.approx(voltage, abs=0.08)


def test_q_waves_and_bundle_branch_block_show_in_their_leads():
    assert leads(qwave=True).aVF.min() < -0.4 < leads().aVF.min()
    normal, blocked = leads(), leads(lbbb=True, qrs=150)
    assert blocked.V1[normal.V1.idxmax()] < 0.05 < normal.V1.max()  # the septal r is lost
    assert blocked.V6.min() < normal.V6.min()  # the T wave turns over


def test_densitometry_finds_each_vessels_stenosis():
    truth = np.random.default_rng(0).uniform(0, 95, (12, 3))
    measured = []
    for seed, row in enumerate(truth):
        frame = render_angiogram(Stenoses(*row), seed)
        assert (frame.shape, frame.dtype) == ((192, 192), np.uint8)
        for path, radius in coronary_tree(seed).values():
            path, radius = path[40:96], radius[40:96]
            normal = np.gradient(path, axis=0)[:, ::-1] * [1, -1]
            normal *= 7 / np.linalg.norm(normal, axis=1, keepdims=True)
            left, middle, right = (
                np.log(map_coordinates(frame.astype(float), (path + side * normal).T[::-1], order=1))
                for side in (-1, 0, 1)
            )
            calibre = np.convolve((np.maximum(left, right) - middle) / radius, np.ones(5) / 5, "valid")
            measured.append(100 * (1 - calibre.min() / np.percentile(calibre, 85)))
    assert np.corrcoef(measured, truth.ravel())[0, 1] > 0.95
    assert np.abs(measured - truth.ravel()).mean() < 10
