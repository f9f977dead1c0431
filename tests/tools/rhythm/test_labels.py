import numpy as np
import pytest

from pirlink import PirlinkError
from pirlink.rhythm import RHYTHMS
from pirlink.rhythm.labels import AF, VENTRICULAR
from tools.rhythm.custom_labels import read_labels
from tools.rhythm.ground_truth import Episode, GroundTruth

HEADER = "recording,subject,start_s,end_s,rhythm\n"


def get_rhythm_names(label_mask):
    return [RHYTHMS[rhythm] for rhythm in np.flatnonzero(label_mask)]


@pytest.mark.parametrize(
    ("bpm", "rhythm"), [(59, "bradycardia"), (61, "regular"), (99, "regular"), (101, "tachycardia")]
)
def test_window_outside_episodes_is_labelled_by_rate(bpm, rhythm):
    assert get_rhythm_names(GroundTruth([], np.arange(0, 30, 60 / bpm)).get_label(8, 16)) == [
        rhythm
    ]


def test_pause_is_measured_across_window_boundary():
    truth = GroundTruth([], np.r_[0:7, 10.5:30])
    assert get_rhythm_names(truth.get_label(0, 8)) == ["regular"]
    assert get_rhythm_names(truth.get_label(8, 16)) == ["asystole"]


def test_episode_labels_require_minimum_overlap():
    beats = np.arange(0, 40, 0.8)
    truth = GroundTruth([Episode(5, 24, (AF,)), Episode(17, 19.5, (VENTRICULAR,))], beats)
    actual = [get_rhythm_names(truth.get_label(start, start + 8)) for start in (0, 8, 16)]
    assert actual == [["regular"], ["af"], ["ventricular"]]


def test_training_label_allows_borderline_run_and_scales_rate():
    truth = GroundTruth([Episode(1, 2.5, (VENTRICULAR,))], np.arange(0, 40, 0.7))
    assert get_rhythm_names(truth.get_training_label(0, 8, 1)) == ["regular", "ventricular"]
    assert get_rhythm_names(truth.get_training_label(10, 20, 1.25)) == ["tachycardia"]


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "a.csv,p1,0,60.5,af\n",
        "\ufeffWard\n\nRhythm;Recording;Subject;Start_s;End_s;x\n;;;;;\n AF ;a.csv;p1;0;60,5;x\n",
        (HEADER + "a.csv,p1,0,60.5,af\r\n").replace(",", "\t"),
    ],
)
def test_read_labels_accepts_csv_dialects(tmp_path, text):
    (tmp_path / "labels.csv").write_text(text)
    actual = read_labels(tmp_path / "labels.csv")
    assert actual == {(tmp_path / "a.csv", "p1"): [Episode(0, 60.5, (AF,))]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("recording,rhythm\n", "no header"),
        (HEADER + "a.csv,p1,0,60,flutter\n", "line 2: .* 'flutter'"),
        (HEADER + "a.csv,p1,60,0,af\n", "start_s='60', end_s='0'.* start_s < end_s"),
        (HEADER + "a.csv,p1,0:00,1:00,af\n", "expected seconds"),
        (HEADER + "a.csv,,0,60,af\n", "subject=''; both are required"),
        (HEADER + "a.csv,p1,0,60,af\na.csv,p2,60,90,af\n", "subjects 'p1' and 'p2'"),
    ],
)
def test_read_labels_reports_invalid_rows(tmp_path, text, message):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(PirlinkError, match=message):
        read_labels(tmp_path / "labels.csv")
