"""Trains the network on a data set, runs inference and fits the calibration temperature."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from rich.progress import track

from pirlink.samples import Float32Array, IndexArray
from tools.rhythm.clips import ClipDataset
from tools.rhythm.network import Network, NetworkOutput
from tools.rhythm.pgin import Variant

_CLIPS_PER_BATCH = 24
_PROJECTION_CLIP_COUNT = 100
_PEAK_LEARNING_RATE = 4e-3
_WEIGHT_DECAY = 0.05


class Predictions(NamedTuple):
    """The network's output for each received window."""

    log_probabilities: Float32Array
    threshold: Float32Array
    trust: Float32Array


def create_network(variant: Variant, seed: int) -> Network:
    torch.manual_seed(seed)
    return Network(variant)


def fit_network(
    initial_network: Network, dataset: ClipDataset, clips: Sequence[int], step_count: int, seed: int
) -> Network:
    """Train a copy of `initial_network` with AdamW. A clip index may repeat to raise its weight."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    network = deepcopy(initial_network).train()
    weight_parameters = [
        value for name, value in network.named_parameters() if name.endswith("weight")
    ]
    other_parameters = [
        value for name, value in network.named_parameters() if not name.endswith("weight")
    ]
    groups: list[dict[str, Any]] = [
        {"params": weight_parameters},
        {"params": other_parameters, "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, weight_decay=_WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, _PEAK_LEARNING_RATE, step_count, pct_start=0.15
    )
    epoch_count = -(-step_count * _CLIPS_PER_BATCH // len(clips))
    order = np.concatenate([rng.permutation(clips) for _ in range(epoch_count)])
    batches = order[: step_count * _CLIPS_PER_BATCH].reshape(step_count, -1)
    for batch in track(batches, "Training", transient=True):
        output, rows = _run_batch(network, dataset, batch)
        loss = network.compute_loss(
            output, torch.tensor(dataset.label_mask[rows]), torch.tensor(dataset.is_readable[rows])
        )
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
        optimizer.step()
        schedule.step()
    network.eval()
    with torch.no_grad():
        network.latent.fit_projection(
            _run_batch(network, dataset, order[:_PROJECTION_CLIP_COUNT])[0].path.state[:, -1]
        )
    return network


@torch.no_grad()
def predict_clips(
    network: Network, dataset: ClipDataset, clips: Sequence[int], predictions: Predictions
) -> None:
    """Fill the rows of `predictions` that belong to `clips`."""
    for first in range(0, len(clips), 8):
        output, rows = _run_batch(network, dataset, clips[first : first + 8])
        predictions.log_probabilities[rows] = output.decision.log_probabilities.numpy()
        predictions.threshold[rows] = output.decision.threshold.numpy()
        predictions.trust[rows] = output.decision.trust_logit.sigmoid().numpy()


def _run_batch(
    network: Network, dataset: ClipDataset, clips: Sequence[int] | IndexArray
) -> tuple[NetworkOutput, IndexArray]:
    row_indices = np.full((len(clips), max(len(dataset.rows[clip]) for clip in clips)), -1)
    for row, clip in zip(row_indices, clips, strict=True):
        row[: len(dataset.rows[clip])] = dataset.rows[clip]
    rows = row_indices[row_indices >= 0]
    inputs = {
        name: torch.from_numpy(values[rows]).float() for name, values in dataset.inputs.items()
    }
    return network(inputs, torch.from_numpy(row_indices >= 0)), rows
