from pathlib import Path

import numpy as np
import pytest

import pirlink
from pirlink import PirlinkError, Run, Settings
from pirlink.models.channel import ChannelModel

EXAMPLE_POLICY = Path(__file__).parents[2] / "examples" / "policy.py"


def test_paths_and_numpy_scalars_equal_builtin_values(tmp_path):
    channel_path = tmp_path / "channel.toml"
    channel_path.write_text("good_to_bad = 0.5")
    settings = Settings(
        policy=EXAMPLE_POLICY,
        channel=channel_path,
        windows=np.int64(2),
        seed=np.uint32(3),
        frame=np.float64(20),
        exploration=np.float64(0.5),
        rhythm=np.False_,
    )
    with Run(pirlink.run(settings, tmp_path / "a.db").path) as run:
        stored = run.meta["settings"]
    assert Settings(**stored) == settings
    assert (stored["channel"], stored["frame"]) == (str(channel_path), 20)


def test_channel_model_accepts_numpy_scalars(tmp_path):
    settings = Settings(channel=ChannelModel(np.float64(0.5)), windows=1, rhythm=False)
    assert pirlink.run(settings, tmp_path / "a.db").channel == "custom"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"windows": 10**30}, "--windows must be from 1 to 999999999, not 1000"),
        ({"windows": 2.5}, "windows must be an integer or None, not 2.5"),
        ({"seed": "3"}, "seed must be an integer, not '3'"),
        ({"waveform": "often"}, "always, bounded, worthwhile, never, not 'often'"),
        ({"hide": "all"}, "piv, wireless, energy, compute, not 'all'"),
        ({"device": "phone"}, "'phone'; use emulator, micropython"),
        ({"policy": "greedy"}, "'greedy'; use .*linucb"),
    ],
)
def test_invalid_setting_error_names_value_and_valid_values(options, message):
    with pytest.raises(PirlinkError, match=message):
        Settings(**options)
