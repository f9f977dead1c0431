from pathlib import Path

from pirnode.analysis import weights
from tools.beat_detector.weights_file import format_weights_module


def test_weights_module_matches_generator_output():
    networks = {"ecg": weights.ECG_NETWORKS, "ppg": weights.PPG_NETWORKS}
    assert format_weights_module(networks) == Path(weights.__file__).read_text()
