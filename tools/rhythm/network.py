"""Combines PGIN and AHSIM: batched over clips for training, and per window for ONNX export."""

import logging
import warnings
from pathlib import Path
from typing import NamedTuple

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from pirlink.rhythm.labels import GROUP_MEMBERSHIP
from pirlink.rhythm.model_inputs import CONTEXT_WINDOW_COUNT, ModelInputs, create_empty_inputs
from pirlink.rhythm.reader import OUTPUT_NAMES
from tools.rhythm.ahsim import Ahsim, AhsimOutput
from tools.rhythm.pgin import SUMMARY_SIZE, LatentPath, LatentStates, SensorGraph, Variant

_DIVERGENCE_WEIGHT = 0.03
_SMOOTHNESS_WEIGHT = 0.05
_AGREEMENT_WEIGHT = 0.1
_GROUP_WEIGHT = 0.3
_NOISE_WEIGHT = 0.3


class NetworkOutput(NamedTuple):
    """The outputs for each received window of a batch of clips, in order."""

    path: LatentStates
    decision: AhsimOutput
    graph_change: Tensor


class Network(nn.Module):
    def __init__(self, variant: Variant) -> None:
        super().__init__()
        self.variant = variant
        self.graph = SensorGraph(variant)
        self.latent = LatentPath(variant)
        self.ahsim = Ahsim(variant)

    def forward(self, inputs: dict[str, Tensor], is_received: Tensor) -> NetworkOutput:
        """Run a batch. The rows of `inputs` fill the true cells of `is_received` (clip, window)."""
        summary, adjacency = self.graph(inputs)
        summaries = summary.new_zeros(*is_received.shape, SUMMARY_SIZE)
        summaries[is_received] = summary
        padded = functional.pad(summaries, (0, 0, CONTEXT_WINDOW_COUNT - 1, 0))
        contexts = padded.unfold(1, CONTEXT_WINDOW_COUNT, 1).transpose(-1, -2)[is_received]
        path = self.latent(contexts)
        has_predecessor = functional.pad(is_received, (1, -1))[is_received][1:]
        graph_change = (adjacency[1:] - adjacency[:-1]).square().sum((1, 2)) * has_predecessor
        return NetworkOutput(path, self.ahsim(path, contexts), graph_change)

    def compute_loss(
        self, output: NetworkOutput, label_mask: Tensor, is_readable: Tensor
    ) -> Tensor:
        """Return the training loss. `label_mask` marks each window's acceptable rhythms."""
        head, final = output.path.log_probabilities[:, -1], output.decision.log_probabilities
        membership = torch.tensor(GROUP_MEMBERSHIP)
        group_mask = label_mask.float() @ membership.T @ membership > 0
        losses = (
            compute_cross_entropy(final, label_mask)
            + compute_cross_entropy(head, label_mask) / 2
            + _GROUP_WEIGHT * compute_cross_entropy(final, group_mask)
        )
        losses = losses + _DIVERGENCE_WEIGHT * output.path.divergence[:, -1]
        trust_logit = output.decision.trust_logit
        # Supervise the trust gate directly: the agreement term alone is minimized by zero trust.
        losses = losses + _NOISE_WEIGHT * functional.binary_cross_entropy_with_logits(
            trust_logit, is_readable.float(), reduction="none"
        )
        if self.variant.use_uncertainty:
            disagreement = (head.exp() * (head - final)).sum(-1)
            losses = losses + _AGREEMENT_WEIGHT * trust_logit.sigmoid() * disagreement
        return losses.mean() + _SMOOTHNESS_WEIGHT * output.graph_change.mean()


def compute_cross_entropy(log_probabilities: Tensor, label_mask: Tensor) -> Tensor:
    """Return the negative log of the total probability of the rhythms in `label_mask`."""
    return -log_probabilities.masked_fill(~label_mask, -torch.inf).logsumexp(-1)


class _StreamingNetwork(nn.Module):
    """Maps one window and its predecessors' summaries to the reader's `OUTPUT_NAMES`."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, past: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
        named_inputs = {
            name: tensor[None] for name, tensor in zip(ModelInputs._fields, inputs, strict=True)
        }
        summary, adjacency = self.network.graph(named_inputs)
        context = torch.cat([past, summary])[None]
        path = self.network.latent(context)
        decision = self.network.ahsim(path, context)
        probabilities, trust = decision.log_probabilities.exp(), decision.trust_logit.sigmoid()
        latent = self.network.latent.project_states(path.state)
        outputs = (
            summary,
            probabilities,
            decision.threshold,
            trust,
            adjacency,
            decision.attention,
            latent,
        )
        return tuple(tensor[0] for tensor in outputs)


def export_onnx(network: Network, output_path: Path) -> None:
    """Write `network` as the streaming ONNX model that `RhythmReader` loads."""
    example = (
        torch.zeros(CONTEXT_WINDOW_COUNT - 1, SUMMARY_SIZE),
        *map(torch.from_numpy, create_empty_inputs()),
    )
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _StreamingNetwork(network).eval(),
            example,
            input_names=["past", *ModelInputs._fields],
            output_names=OUTPUT_NAMES,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # Remove the stack traces, which contain local paths, that the exporter attaches to each node.
    graph = model.graph
    for element in (
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ):
        del element.metadata_props[:]
    onnx.save(model, output_path)
