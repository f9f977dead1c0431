import numpy as np
import pytest

from pirlink.physiology.ectopy import find_beat_events
from pirlink.physiology.episodes import find_episodes

# One character per window; "." is a deferred reading.
READINGS = {"r": "regular", "a": "af", "v": "ventricular", "t": "tachycardia", "c": "critical"}


def list_episodes(text, starts_s=None):
    readings = np.array([READINGS.get(character) for character in text], object)
    starts_s = 8.0 * np.arange(len(text)) if starts_s is None else np.array(starts_s, float)
    return [(item.rhythm, item.first, item.stop) for item in find_episodes(starts_s, readings)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", []),
        ("rrrr....", []),
        ("raa...a..ar", [("af", 1, 10)]),
        ("raaar", []),
        ("aaaarrraaaa", [("af", 0, 11)]),
        ("aaaarrrraaaa", [("af", 0, 4), ("af", 8, 12)]),
        ("aaaa" + "." * 30 + "aaaa", [("af", 0, 4), ("af", 34, 38)]),
        ("rvr", [("ventricular", 1, 2)]),
        ("vc.vrv", [("ventricular", 0, 4), ("ventricular", 5, 6)]),
        ("rcr", [("critical", 1, 2)]),
        ("aaaavaaaa", [("af", 0, 9), ("ventricular", 4, 5)]),
        ("aaaattatta", [("af", 0, 10)]),
    ],
)
def test_readings_are_joined_into_episodes(text, expected):
    assert list_episodes(text) == expected


def test_unrecorded_time_splits_episode():
    starts_s = [0, 8, 16, 24, 1000, 1008, 1016, 1024]
    assert list_episodes("a" * 8, starts_s) == [("af", 0, 4), ("af", 4, 8)]


def test_three_af_episodes_in_a_day_survive_deferrals_and_errors():
    rng = np.random.default_rng(0)
    characters = np.full(10_800, "r")
    for first, stop in (1000, 1200), (4000, 5000), (9000, 9040):
        characters[first:stop] = "a"
    characters[rng.random(len(characters)) < 0.01] = "a"
    characters[rng.random(len(characters)) < 0.03] = "r"
    characters[rng.random(len(characters)) < 0.25] = "."
    episodes = list_episodes("".join(characters))
    actual = [(first, stop) for _, first, stop in episodes]
    np.testing.assert_allclose(actual, [(1000, 1200), (4000, 5000), (9000, 9040)], atol=5)


def test_couplets_runs_and_pauses_are_found():
    types = np.array(list("NVNVVNVVVVNSSSNNVV"))
    times_s = np.r_[0:15, 17, 18, 30] * 0.8
    intervals_ms = 1000 * np.diff(times_s, prepend=np.nan)
    intervals_ms[-1] = np.nan
    events = find_beat_events(times_s, intervals_ms, types)
    actual = [(event.kind, event.beat_count) for event in events]
    assert actual == [("v_couplet", 2), ("v_run", 4), ("s_run", 3), ("pause", 2)]
