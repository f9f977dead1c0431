"""Runs the trained rhythm network on each window."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pirlink.errors import ModelError
from pirlink.rhythm.decision import Reading, select_level
from pirlink.rhythm.feature_extractor import FeatureExtractor, WindowFeatures
from pirlink.rhythm.host_analyzer import WindowSamples
from pirlink.rhythm.labels import GROUP_OF, RHYTHMS
from pirlink.rhythm.model_inputs import CONTEXT_WINDOW_COUNT, Vitals, create_empty_inputs
from pirlink.samples import CodeArray, Float32Array

if TYPE_CHECKING:
    import onnxruntime

logger = logging.getLogger(__name__)

DEFAULT_MODEL_PATH = Path(__file__).with_name("model.onnx")
OUTPUT_NAMES = ("summary", "belief", "threshold", "trust", "graph", "attention", "latent")


class RhythmReader:
    """Classifies the rhythm in one wearer's windows, with PGIN and AHSIM.

    Args:
        model: An ONNX file from `python -m tools.rhythm train`; None selects the bundled model.

    Raises:
        ModelError: `model` does not exist or is not a compatible rhythm model.
    """

    def __init__(self, model: str | os.PathLike[str] | None = None) -> None:
        self._session = _load_session(Path(model or DEFAULT_MODEL_PATH))
        self._past_shape = self._session.get_inputs()[0].shape
        self._extractor = FeatureExtractor()

    def read(
        self,
        index: int,
        ecg: CodeArray | None,
        ppg: CodeArray | None,
        *,
        ecg_bits: int,
        ppg_bits: int,
        vitals: Vitals,
        continuous: bool = True,
    ) -> Reading:
        """Classify one window, using those of its five predecessors that were already read.

        Windows may be skipped or passed out of order. Earlier readings are not revised.

        Args:
            index: The window's index in the recording.
            ecg: About 1,000 unsigned ADC codes at 125 Hz (-1 for a missing sample), or None.
            ppg: The PPG's codes, likewise.
            ecg_bits: The ECG's ADC resolution.
            ppg_bits: The PPG's ADC resolution.
            vitals: The node's vitals for this window.
            continuous: False if the window does not follow the previous one in time.

        Returns:
            The rhythm, its confidence and the explanation.
        """
        samples = WindowSamples(ecg, ppg, ecg_bits, ppg_bits, continuous)
        return self.classify_features(index, self._extractor.extract_window(index, samples, vitals))

    def classify_features(self, index: int, features: WindowFeatures) -> Reading:
        """Run the network on extracted features, and store its summary in their history."""
        past = np.zeros(self._past_shape, np.float32)
        for row, history in enumerate(features.context):
            if history:
                past[row] = history.summary
        outputs = self._session.run(OUTPUT_NAMES, {"past": past, **features.inputs._asdict()})
        features.history.summary, raw_probabilities, threshold, trust, graph, attention, latent = (
            outputs
        )

        probabilities, level, reason = select_level(
            raw_probabilities, threshold, trust, features.contact
        )
        best = int(probabilities.argmax())
        context_rows = [
            row for row, history in enumerate((*features.context, features.history)) if history
        ]
        named_probabilities = zip(
            RHYTHMS, (round(probability, 3) for probability in probabilities.tolist()), strict=True
        )
        explanation = {
            "probabilities": {
                name: probability for name, probability in named_probabilities if probability
            },
            "threshold": _round_values(threshold),
            "trust": _round_values(trust),
            "reason": reason,
            "graph": _round_values(graph, 2),
            "windows": [index - CONTEXT_WINDOW_COUNT + 1 + row for row in context_rows],
            "attention": _round_values(attention[context_rows]),
            "latent": _round_values(latent[context_rows], 2),
        }
        rhythm, confidence = RHYTHMS[best], float(probabilities[best])
        return Reading(
            rhythm, GROUP_OF[rhythm], level, confidence, level == "deferred", explanation
        )


def _load_session(model_path: Path) -> "onnxruntime.InferenceSession":
    # Imported lazily: the import is slow, and users of the labels do not need it.
    import onnxruntime

    if not model_path.is_file():
        raise ModelError(
            f"--model: no rhythm model at {model_path}; pass the path of an .onnx file."
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    invalid_model_error = ModelError(
        f"--model: {model_path} is not a rhythm model for this version; "
        "create one with `python -m tools.rhythm train`."
    )
    try:
        session = onnxruntime.InferenceSession(model_path, options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's exceptions have no narrower base class.
        raise invalid_model_error from error
    inputs = [
        (model_input.name, tuple(model_input.shape)) for model_input in session.get_inputs()[1:]
    ]
    if inputs != [(name, tensor.shape) for name, tensor in create_empty_inputs()._asdict().items()]:
        raise invalid_model_error
    logger.debug("Loaded rhythm model %s", model_path)
    return session


def _round_values(values: Float32Array, digits: int = 3) -> object:
    return values.astype(np.float64).round(digits).tolist()
