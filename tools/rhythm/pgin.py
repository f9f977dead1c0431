"""PGIN, the PhysioGraph Inference Network: encoders, sensor graph and variational latent state.

Equation numbers are those of the paper cited in docs/results/rhythm.md. The names of submodules,
parameters and buffers are checkpoint keys.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from pirlink.rhythm.labels import RHYTHMS
from pirlink.rhythm.model_inputs import NODES, create_empty_inputs

EMBEDDING_SIZE = 48
LATENT_SIZE = 16
_GRU_SIZE = 24
# Each new batch size compiles new kernels, so sizes are padded to a multiple of this value.
_BATCH_SIZE_MULTIPLE = 16
_EMPTY_INPUTS = create_empty_inputs()
CONTEXT_SIZE = len(_EMPTY_INPUTS.context)
# A window's summary: the pooled graph, the vitals, and a constant 1. A lost window is all zeros.
SUMMARY_SIZE = EMBEDDING_SIZE + CONTEXT_SIZE + 1

# Physiological priors for the edges: each signal to its beats, heartbeats to pulses, and both beat
# sequences to pulse arrival.
_PRIOR_EDGES = (
    ("ecg", "ecg_beats"),
    ("ppg", "ppg_beats"),
    ("ecg_beats", "ppg_beats"),
    ("ecg_beats", "pulse_arrival"),
    ("ppg_beats", "pulse_arrival"),
)


class Variant(NamedTuple):
    """The enabled components. Each ablation disables one."""

    use_graph: bool = True
    use_latent: bool = True
    use_uncertainty: bool = True


FULL_MODEL = Variant()


class Encoder(nn.Module):
    """Pooled 1-D convolutions over a wave or a beat sequence, concatenated with scalar features."""

    def __init__(self, channels: list[int], kernel: int, strides: list[int], features: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        # Conv2d on channels-last images of height 1 trains twice as fast as Conv1d.
        for in_channels, out_channels, stride in zip(
            channels[:-1], channels[1:], strides, strict=True
        ):
            size = max(kernel, 2 * stride + 1)
            convolution = nn.Conv2d(
                in_channels, out_channels, (1, size), (1, stride), (0, size // 2), bias=False
            )
            layers += [convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True)]
        self.convolutions = nn.Sequential(*layers)
        self.dropout = nn.Dropout(0.2)
        self.join = _create_mlp(2 * channels[-1] + features)

    def forward(self, series: Tensor, features: Tensor, present: Tensor) -> Tensor:
        if not self.training:
            return self._encode_series(series[:, :, None], features)
        # Exclude absent sensors from the batch normalization statistics.
        rows = present.nonzero()[:, 0]
        encoded = series.new_zeros(len(series), EMBEDDING_SIZE)
        if not len(rows):
            return encoded
        padded = rows[torch.arange(len(rows) + -len(rows) % _BATCH_SIZE_MULTIPLE) % len(rows)]
        images = series[padded, :, None].contiguous(memory_format=torch.channels_last)
        return encoded.index_copy(
            0, rows, self._encode_series(images, features[padded])[: len(rows)]
        )

    def _encode_series(self, images: Tensor, features: Tensor) -> Tensor:
        feature_maps = self.convolutions(images)[:, :, 0]
        pooled = self.dropout(torch.cat([feature_maps.mean(-1), feature_maps.amax(-1)], -1))
        return self.join(torch.cat([pooled, features], -1))


class SensorGraph(nn.Module):
    """Encodes a window's inputs as nodes and applies graph convolution (equations 12 to 15)."""

    def __init__(self, variant: Variant) -> None:
        super().__init__()
        self.variant = variant
        quality_size, timing_size, beat_feature_count = map(
            len, (_EMPTY_INPUTS.ecg_quality, _EMPTY_INPUTS.ecg_timing, _EMPTY_INPUTS.ecg_beats)
        )
        self.ecg = Encoder([2, 16, 16, 32, 32, 32], 5, [4, 2, 2, 2, 2], quality_size)
        self.ppg = Encoder([2, 16, 16, 16], 5, [2, 2, 2], quality_size)
        self.ecg_beats = Encoder([beat_feature_count, 32, 32], 3, [1, 1], timing_size)
        self.ppg_beats = Encoder([beat_feature_count, 16, 16], 3, [1, 1], timing_size)
        self.arrival = _create_mlp(len(_EMPTY_INPUTS.arrival))
        self.edge_from = nn.Linear(EMBEDDING_SIZE, 8)
        self.edge_to = nn.Linear(EMBEDDING_SIZE, 8, bias=False)
        self.edge_score = nn.Linear(8, 1, bias=False)
        prior = torch.eye(len(NODES))
        for pair in _PRIOR_EDGES:
            first, second = map(NODES.index, pair)
            prior[first, second] = prior[second, first] = 1
        self.prior = nn.Parameter(1.5 * prior)
        self.convolve = nn.Linear(EMBEDDING_SIZE, EMBEDDING_SIZE)
        self.pool = _create_mlp(EMBEDDING_SIZE + CONTEXT_SIZE)

    def forward(self, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Return each window's summary and adjacency matrix."""
        present, context = inputs["present"], inputs["context"]
        nodes = torch.stack(
            [
                self.ecg(inputs["ecg_wave"], inputs["ecg_quality"], present[:, 0]),
                self.ppg(inputs["ppg_wave"], inputs["ppg_quality"], present[:, 1]),
                self.ecg_beats(inputs["ecg_beats"], inputs["ecg_timing"], present[:, 2]),
                self.ppg_beats(inputs["ppg_beats"], inputs["ppg_timing"], present[:, 3]),
                self.arrival(inputs["arrival"]),
            ],
            1,
        )
        mask = present[:, :, None]
        nodes = nodes * mask
        adjacency = self._compute_adjacency(nodes, mask * present[:, None, :])
        if self.variant.use_graph:
            nodes = nodes + functional.relu(self.convolve(adjacency @ nodes)) * mask
        mean = nodes.sum(1) / mask.sum(1).clamp(min=1)
        pooled = mean + self.pool(torch.cat([mean, context], -1))
        return torch.cat([pooled, context, torch.ones_like(context[:, :1])], -1), adjacency

    def _compute_adjacency(self, nodes: Tensor, edge_mask: Tensor) -> Tensor:
        pairs = self.edge_from(nodes)[:, :, None] + self.edge_to(nodes)[:, None, :]
        scores = self.edge_score(pairs.tanh())[..., 0] + self.prior
        edge_weights = (scores - 30 * (1 - edge_mask)).softmax(-1) * edge_mask
        return (edge_weights + edge_weights.transpose(1, 2)) / 2


class LatentStates(NamedTuple):
    """The latent state and class head output for each context window, oldest first."""

    state: Tensor
    variance: Tensor
    divergence: Tensor
    log_probabilities: Tensor


class LatentPath(nn.Module):
    """A variational state per context window (equations 16 to 22).

    The GRU is bidirectional, but the context ends at the current window, so inference is causal.
    """

    chart_centre: Tensor
    chart_axes: Tensor

    def __init__(self, variant: Variant) -> None:
        super().__init__()
        self.variant = variant
        self.recurrent = nn.GRU(SUMMARY_SIZE, _GRU_SIZE, batch_first=True, bidirectional=True)
        self.posterior = nn.Linear(2 * _GRU_SIZE + SUMMARY_SIZE, 2 * LATENT_SIZE)
        self.direct = nn.Linear(SUMMARY_SIZE, LATENT_SIZE)
        self.head = nn.Linear(LATENT_SIZE + CONTEXT_SIZE, len(RHYTHMS))
        self.register_buffer("chart_centre", torch.zeros(LATENT_SIZE))
        self.register_buffer("chart_axes", torch.eye(LATENT_SIZE, 2))

    def fit_projection(self, states: Tensor) -> None:
        """Store the mean and the first two principal axes of `states`."""
        self.chart_centre = states.mean(0)
        variances, axes = torch.linalg.eigh(states.T.cov())
        self.chart_axes = axes[:, [-1, -2]] / variances[-1].sqrt()

    def project_states(self, state: Tensor) -> Tensor:
        return (state - self.chart_centre) @ self.chart_axes

    def forward(self, summaries: Tensor) -> LatentStates:
        if self.variant.use_latent:
            gru_output = self.recurrent(summaries)[0]
            state, log_variance = self.posterior(torch.cat([gru_output, summaries], -1)).chunk(
                2, -1
            )
            log_variance = log_variance - 2
            variance = log_variance.exp()
            divergence = (state**2 + variance - log_variance - 1).mean(-1) / 2
            if self.training:
                state = state + variance.sqrt() * torch.randn_like(state)
        else:
            state = self.direct(summaries)
            variance, divergence = torch.zeros_like(state), torch.zeros_like(state[..., 0])
        logits = self.head(torch.cat([state, get_context_features(summaries)], -1))
        return LatentStates(state, variance.mean(-1), divergence, logits.log_softmax(-1))


def get_context_features(summaries: Tensor) -> Tensor:
    return summaries[..., EMBEDDING_SIZE:-1]


def _create_mlp(input_size: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(input_size, EMBEDDING_SIZE), nn.ReLU(), nn.Linear(EMBEDDING_SIZE, EMBEDDING_SIZE)
    )
