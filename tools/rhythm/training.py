"""Trains one network per fold for calibration and evaluation, and a final one on all subjects."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from pirlink.errors import ModelError
from tools.rhythm.calibration import calibrate_networks
from tools.rhythm.clips import ClipDataset, build_dataset
from tools.rhythm.cross_validation import ValidationSet
from tools.rhythm.fitting import create_network, fit_network
from tools.rhythm.network import Network, export_onnx
from tools.rhythm.pgin import FULL_MODEL, Variant
from tools.rhythm.recordings import FOLD_COUNT, Recording, assign_folds, find_recordings, read_noise
from tools.rhythm.training_set import SHARED_SUBJECT, generate_training_clips

_PRETRAINING_STEPS = 1200
_FINE_TUNING_STEPS = 1900


class TrainingConfig(NamedTuple):
    seed: int = 0
    # Scale factor for the number of clips and steps; 1 for the bundled model.
    effort: float = 1.0

    def build_training_set(
        self, recordings: Sequence[Recording], data_directory: Path
    ) -> ClipDataset:
        noises = read_noise(data_directory, held_out=False)
        return build_dataset(generate_training_clips(recordings, noises, self.effort, self.seed))

    def pretrain_network(self, training_set: ClipDataset, variant: Variant = FULL_MODEL) -> Network:
        """Train only on clips that are never evaluated, so every fold can share the result."""
        clips = [
            clip for clip, subject in enumerate(training_set.subjects) if subject == SHARED_SUBJECT
        ]
        return self._fit_scaled(
            create_network(variant, self.seed), training_set, clips, _PRETRAINING_STEPS
        )

    def fine_tune_network(
        self, pretrained: Network, training_set: ClipDataset, clips: Sequence[int]
    ) -> Network:
        """Continue training on `clips`, with double weight for those that pretraining excluded."""
        subject_clips = [clip for clip in clips if training_set.subjects[clip] != SHARED_SUBJECT]
        return self._fit_scaled(
            pretrained, training_set, [*clips, *subject_clips], _FINE_TUNING_STEPS
        )

    def _fit_scaled(
        self, network: Network, training_set: ClipDataset, clips: Sequence[int], step_count: int
    ) -> Network:
        return fit_network(
            network, training_set, clips, max(10, round(step_count * self.effort)), self.seed
        )


class FoldNetworks(NamedTuple):
    """The checkpoint for `evaluate`. Network k was trained without the subjects of fold k."""

    config: TrainingConfig
    subject_folds: Mapping[str, int]
    networks: Mapping[int, Network]

    def save_checkpoint(self, path: Path) -> None:
        weights = {fold: network.state_dict() for fold, network in self.networks.items()}
        torch.save([tuple(self.config), dict(self.subject_folds), weights], path)

    @classmethod
    def load_checkpoint(cls, path: Path) -> "FoldNetworks":
        if not path.is_file():
            raise ModelError(
                f"--model: {path} does not exist; create it with `python -m tools.rhythm train`."
            )
        config, subject_folds, weights = torch.load(path)
        networks = {fold: Network(FULL_MODEL).eval() for fold in weights}
        for fold, network in networks.items():
            network.load_state_dict(weights[fold])
        return cls(TrainingConfig(*config), subject_folds, networks)


def get_folds_path(model_path: Path) -> Path:
    return model_path.with_suffix(".folds.pt")


def train_model(data_directory: Path, model_path: Path, config: TrainingConfig) -> None:
    """Write the ONNX model to `model_path`, and the folds' checkpoint next to it."""
    recordings = find_recordings(data_directory)
    model_path.parent.mkdir(parents=True, exist_ok=True)
    subject_folds = assign_folds(recordings)
    training_set = config.build_training_set(recordings, data_directory)
    pretrained = config.pretrain_network(training_set)
    final_network = config.fine_tune_network(
        pretrained, training_set, select_training_clips(training_set, subject_folds, [])
    )
    networks = {
        fold: config.fine_tune_network(
            pretrained, training_set, select_training_clips(training_set, subject_folds, [fold])
        )
        for fold in range(FOLD_COUNT)
    }
    calibrate_networks(networks, final_network, ValidationSet(recordings, subject_folds))
    FoldNetworks(config, subject_folds, networks).save_checkpoint(get_folds_path(model_path))
    export_onnx(final_network, model_path)


def select_training_clips(
    training_set: ClipDataset, subject_folds: Mapping[str, int], folds: Sequence[int]
) -> list[int]:
    """Return the indices of the clips whose subjects are not in `folds`."""
    return [
        clip
        for clip, subject in enumerate(training_set.subjects)
        if subject == SHARED_SUBJECT or subject_folds[subject] not in folds
    ]
