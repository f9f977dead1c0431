"""AHSIM, the Adaptive Health State Inference Mechanism: maps latent states to probabilities."""

from math import log
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pirlink.rhythm.labels import GROUP_MEMBERSHIP, GROUPS, RHYTHMS
from pirlink.rhythm.model_inputs import CONTEXT_WINDOW_COUNT
from tools.rhythm.pgin import CONTEXT_SIZE, LATENT_SIZE, LatentStates, Variant, get_context_features

# A missed critical rhythm costs more than a false one, so its odds are multiplied by 1.5.
_RISK_PRIOR = log(1.5) * torch.tensor(GROUP_MEMBERSHIP[GROUPS.index("critical")])
BASE_THRESHOLD = 0.9
# The threshold's increase per unit of the head's entropy and of the latent variance.
_ENTROPY_WEIGHT = 0.1
_VARIANCE_WEIGHT = 0.05


class AhsimOutput(NamedTuple):
    log_probabilities: Tensor
    threshold: Tensor
    trust_logit: Tensor
    attention: Tensor


class Ahsim(nn.Module):
    """Gated memory, temporal attention, trust gate and adaptive threshold (equations 23 to 36).

    The attribute names are checkpoint keys. `sharpness` scales the log evidence, `caution` weights
    the per-class entropy penalty, and `recency` is the attention bias of each context position.
    """

    temperature: Tensor
    base_thresholds: Tensor

    def __init__(self, variant: Variant) -> None:
        super().__init__()
        self.variant = variant
        self.evidence = nn.Linear(LATENT_SIZE, len(RHYTHMS))
        self.gate = nn.Linear(2, 1)
        nn.init.constant_(self.gate.bias, 2.0)
        self.salience = nn.Sequential(
            nn.Linear(LATENT_SIZE + CONTEXT_SIZE, 12), nn.Tanh(), nn.Linear(12, 1)
        )
        self.recency = nn.Parameter(torch.arange(1.0 - CONTEXT_WINDOW_COUNT, 1.0))
        self.sharpness = nn.Parameter(torch.tensor(1.0))
        self.caution = nn.Parameter(torch.tensor(0.1))
        self.trust = nn.Linear(LATENT_SIZE, 1)
        # Both are set by `tools.rhythm.calibration`. The most probable rhythm's threshold applies.
        self.register_buffer("temperature", torch.tensor(1.0))
        self.register_buffer("base_thresholds", torch.full((len(RHYTHMS),), BASE_THRESHOLD))

    def forward(self, path: LatentStates, summaries: Tensor) -> AhsimOutput:
        is_received = summaries[..., -1]
        # Keep the entropy per class: softmax is invariant to subtracting a scalar from all logits.
        class_entropy = -path.log_probabilities.exp() * path.log_probabilities / log(len(RHYTHMS))
        class_entropy = class_entropy * float(self.variant.use_uncertainty)
        entropy = class_entropy.sum(-1)

        salience = self.salience(torch.cat([path.state, get_context_features(summaries)], -1))[
            ..., 0
        ]
        attention = (salience + self.recency - 30 * (1 - is_received)).softmax(-1)
        memory = (
            attention[..., None] * self._compute_gated_memory(path.state, entropy, is_received)
        ).sum(1)
        mean_class_entropy = (class_entropy * is_received[..., None]).sum(1) / is_received.sum(
            1, keepdim=True
        )
        # Use log evidence, so that a rhythm's probability can approach 0.
        logits = self.sharpness * (memory + 1e-6).log() - self.caution * mean_class_entropy
        logits = logits / self.temperature
        # Apply the prior only at inference; otherwise training would learn to cancel it.
        if not self.training:
            logits = logits + _RISK_PRIOR

        threshold = self.base_thresholds[logits.argmax(-1)] + _ENTROPY_WEIGHT * entropy[:, -1]
        if self.variant.use_uncertainty:
            threshold = threshold + _VARIANCE_WEIGHT * path.variance[:, -1].clamp(max=1)
        trust_logit = self.trust(path.state[:, -1])[:, 0]
        return AhsimOutput(logits.log_softmax(-1), threshold, trust_logit, attention)

    def _compute_gated_memory(self, state: Tensor, entropy: Tensor, is_received: Tensor) -> Tensor:
        """Return the gated memory after each window. A missing window leaves it unchanged."""
        change = (state - torch.cat([state[:, :1], state[:, :-1]], 1)).square().mean(-1)
        update_rates = self.gate(torch.stack([entropy, (change + 1e-6).sqrt()], -1)).sigmoid()
        # The first received window initializes the memory.
        is_first = (is_received.cumsum(1) == 1)[..., None]
        update_rates = torch.where(is_first, 1.0, update_rates) * is_received[..., None]
        evidence = self.evidence(state).softmax(-1)
        memories = [evidence[:, 0]]
        for step in range(1, CONTEXT_WINDOW_COUNT):
            memories.append(
                memories[-1] + update_rates[:, step] * (evidence[:, step] - memories[-1])
            )
        return torch.stack(memories, 1)
