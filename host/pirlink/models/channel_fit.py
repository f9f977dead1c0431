"""Maximum-likelihood fit of a Gilbert-Elliott channel to a packet loss trace.

The trace is a two-state hidden Markov model. Its likelihood is a product of 2 x 2 matrices, one per
step, which is evaluated pairwise and maximized with L-BFGS-B. The candidates are a chain that steps
with each packet and, if the trace numbers its windows, chains that step with each window, whose
states have either a fixed erasure probability or a normally distributed SNR. The Bayesian
information criterion (BIC) selects among them.
"""

import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from scipy import optimize, special

from pirlink.errors import SettingsError
from pirlink.fileio.atomic_write import check_output_available, stage_output_files
from pirlink.models.channel import ChannelModel, ChannelState
from pirlink.models.loss_trace import PacketTrace, read_loss_trace
from pirlink.samples import BoolArray, Float64Array
from pirnode.wire import frames

_MIN_PACKET_COUNT = 100
_LOGIT_BOUNDS = (-16.0, 16.0)
_SNR_BOUNDS = [(-5.0, 25.0), (0.0, 10.0)]
# Standard normal quantiles and weights, for integrating over the SNR.
_QUADRATURE_POINTS = np.linspace(-4, 4, 49)
_QUADRATURE_WEIGHTS = special.softmax(-np.square(_QUADRATURE_POINTS) / 2)
_SIGNIFICANT_DIGITS = 4
_MIN_LIKELIHOOD = 1e-300


class _Candidate(NamedTuple):
    bic: float
    model: ChannelModel


def fit_channel(
    trace: str | os.PathLike[str], out: str | os.PathLike[str] | None = None, *, force: bool = False
) -> ChannelModel:
    """Fit a Gilbert-Elliott channel to a loss trace.

    Args:
        trace: A table with a column `erased`, such as a packets export.
        out: A channel file to write, in TOML.
        force: Replace `out` if it exists.

    Returns:
        The model, which is a valid `Settings.channel`.

    Raises:
        SettingsError: The trace is invalid, or has fewer than 100 packets.
        OutputError: `out` exists or cannot be written.
    """
    trace_path = Path(trace)
    if out is not None:
        if Path(out).suffix.lower() != ".toml":
            raise SettingsError(f"--out must name a .toml file, not {out}.")
        check_output_available(Path(out), force, [trace_path])
    packets = read_loss_trace(trace_path)
    if not isinstance(packets, PacketTrace) or packets.is_erased.size < _MIN_PACKET_COUNT:
        raise SettingsError(
            f"A fit needs at least {_MIN_PACKET_COUNT} packets, in a column `erased`, which "
            f"{trace} lacks; pass it to --channel to replay it instead."
        )
    candidates = [_fit_constant_loss(packets.is_erased), *_fit_packet_chains(packets.is_erased)]
    if packets.window_indices is not None:
        candidates += _fit_window_chains(packets, packets.window_indices)
    model = min(candidates, key=lambda candidate: candidate.bic).model
    if out is not None:
        with stage_output_files([Path(out)], force, [trace_path]) as directory:
            (directory / Path(out).name).write_bytes(format_channel_file(model).encode())
    return model


def format_channel_file(model: ChannelModel) -> str:
    """Return `model` as the text of a channel file."""
    table = msgspec.to_builtins(model)
    for state in ("good", "bad"):
        keys = ("erasure",) if table[state]["snr_db"] is None else ("snr_db", "snr_sd_db")
        table[state] = {key: table[state][key] for key in keys}
    return msgspec.toml.encode(table).decode()


def _fit_constant_loss(is_erased: BoolArray) -> _Candidate:
    erasure, count = float(is_erased.mean()), is_erased.size
    log_likelihood = -count * float(special.entr(erasure) + special.entr(1 - erasure))
    state = ChannelState(erasure=_round_value(erasure))
    model = ChannelModel(0.0, 1.0, state, state, "packet")
    return _Candidate(math.log(count) - 2 * log_likelihood, model)


def _fit_packet_chains(is_erased: BoolArray) -> list[_Candidate]:
    """Fit from a slow and a fast initial chain, since the likelihood can have local maxima."""
    whole_count = is_erased.size // 8 * 8
    # Indices into a table of the 256 products of 8 steps, followed by the 2 single steps.
    step_indices = np.append(np.packbits(is_erased[:whole_count]), is_erased[whole_count:] + 256)

    def compute_log_likelihood(parameters: Float64Array) -> float:
        transitions, stationary = _build_chain(parameters)
        erasures = special.expit(parameters[2:])
        steps = products = transitions * np.stack([1 - erasures, erasures])[:, None, :]
        for _ in range(3):
            products = (products[:, None] @ products[None, :]).reshape(-1, 2, 2)
        return _multiply_steps(stationary, np.concatenate([products, steps])[step_indices])

    loss = float(np.clip(is_erased.mean(), 1e-4, 0.9))
    candidates = []
    for rate in (0.003, 0.1):
        initial = special.logit([rate / 3, rate, loss / 4, (1 + loss) / 2])
        bounds = [_LOGIT_BOUNDS] * 4
        bic, values = _maximize_likelihood(compute_log_likelihood, initial, bounds, is_erased.size)
        states = [_create_state(values[index : index + 1]) for index in (2, 3)]
        candidates.append(_Candidate(bic, _create_model(values, states, "packet")))
    return candidates


def _fit_window_chains(packets: PacketTrace, window_indices: Float64Array) -> list[_Candidate]:
    starts = np.flatnonzero(np.diff(window_indices, prepend=np.nan) != 0)
    erased_counts = np.add.reduceat(packets.is_erased, starts, dtype=np.int64)
    received_counts = np.diff(starts, append=packets.is_erased.size) - erased_counts
    counts, count_indices = np.unique([erased_counts, received_counts], axis=1, return_inverse=True)
    symbol_bytes = frames.PAPER_SYMBOL_BYTES
    if packets.sizes_bytes is not None:
        symbol_bytes = int(np.nanmax(packets.sizes_bytes)) - frames.HEADER_BYTES

    def compute_log_emissions(state: Float64Array) -> Float64Array:
        """Return each distinct window's log probability, for a logit or an SNR distribution."""
        erasures, weights = special.expit(state), np.ones(1)
        if state.size == 2:
            snr = 10 ** ((state[0] + state[1] * _QUADRATURE_POINTS) / 10)
            erasures = -np.expm1(8 * symbol_bytes * np.log1p(-special.erfc(np.sqrt(snr)) / 2))
            weights = _QUADRATURE_WEIGHTS
        erased, received = counts[:, :, None]
        erasures = np.clip(erasures, _MIN_LIKELIHOOD, 1 - 1e-16)
        log_terms = erased * np.log(erasures) + received * np.log1p(-erasures)
        return np.asarray(special.logsumexp(log_terms, axis=1, b=weights))

    def fit_states(good: list[float], bad: list[float]) -> _Candidate:
        split = 2 + len(good)

        def compute_log_likelihood(parameters: Float64Array) -> float:
            transitions, stationary = _build_chain(parameters)
            states = np.split(parameters, [2, split])[1:]
            log_emissions = np.array([compute_log_emissions(state) for state in states])
            log_scales = log_emissions.max(axis=0)
            steps = transitions * np.exp(log_emissions - log_scales).T[:, None, :]
            indices = count_indices.ravel()
            return _multiply_steps(stationary, steps[indices]) + float(log_scales[indices].sum())

        bounds = [_LOGIT_BOUNDS] * 2
        for state in (good, bad):
            bounds += _SNR_BOUNDS if len(state) == 2 else [_LOGIT_BOUNDS]
        initial = np.array([-3.0, -2.0, *good, *bad])
        bic, values = _maximize_likelihood(
            compute_log_likelihood, initial, bounds, packets.is_erased.size
        )
        states = [_create_state(values[2:split]), _create_state(values[split:])]
        return _Candidate(bic, _create_model(values, states, "window"))

    fixed_good, fixed_bad, snr_good, snr_bad = [-4.0], [0.0], [10.0, 1.0], [7.0, 1.0]
    return [
        fit_states(fixed_good, fixed_bad),
        fit_states(fixed_good, snr_bad),
        fit_states(snr_good, snr_bad),
    ]


def _maximize_likelihood(
    compute_log_likelihood: Callable[[Float64Array], float],
    initial: Float64Array,
    bounds: list[tuple[float, float]],
    packet_count: int,
) -> tuple[float, Float64Array]:
    """Return the BIC and the parameters at the maximum."""

    def compute_cost(parameters: Float64Array) -> float:
        return -compute_log_likelihood(parameters) / math.sqrt(packet_count)

    result = optimize.minimize(compute_cost, initial, method="L-BFGS-B", bounds=bounds)
    return initial.size * math.log(packet_count) - 2 * compute_log_likelihood(result.x), result.x


def _build_chain(parameters: Float64Array) -> tuple[Float64Array, Float64Array]:
    """Return the transition matrix and its stationary distribution, from the first two logits."""
    to_bad, to_good = special.expit(parameters[:2])
    transitions = np.array([[1 - to_bad, to_bad], [to_good, 1 - to_good]])
    return transitions, np.array([to_good, to_bad]) / (to_bad + to_good)


def _multiply_steps(initial: Float64Array, steps: Float64Array) -> float:
    """Return log(initial @ steps[0] @ ... @ steps[-1] @ ones), rescaling to avoid underflow."""
    log_scale = 0.0
    while True:
        scales = np.maximum(steps.reshape(-1, 4) @ np.ones(4), _MIN_LIKELIHOOD)
        steps = steps / scales[:, None, None]
        log_scale += float(np.log(scales).sum())
        if len(steps) == 1:
            return log_scale + math.log(max((initial @ steps[0]).sum(), _MIN_LIKELIHOOD))
        paired_count = len(steps) // 2 * 2
        steps = np.concatenate([steps[:paired_count:2] @ steps[1::2], steps[paired_count:]])


def _create_state(parameters: Float64Array) -> ChannelState:
    if parameters.size == 2:
        return ChannelState(_round_value(parameters[0]), _round_value(parameters[1]))
    return ChannelState(erasure=_round_value(special.expit(parameters[0])))


def _create_model(parameters: Float64Array, states: list[ChannelState], step: str) -> ChannelModel:
    """Build the model, labelling the state with the higher erasure probability as bad."""
    rates = [_round_value(rate) for rate in special.expit(parameters[:2])]
    first, second = (state.erasure for state in states)
    if first is not None and second is not None and first > second:
        rates, states = rates[::-1], states[::-1]
    return ChannelModel(rates[0], rates[1], states[0], states[1], step)


def _round_value(value: float) -> float:
    return round(float(f"{value:.{_SIGNIFICANT_DIGITS}g}"), 6)
