"""Train the codec's profiles, profile selector and residual CDF, and rewrite codec_tables.h.

    python -m tools.compression.train

Each round fits every profile to its assigned windows, the CDF to all residuals, and the selector to
the cost of each profile on each window. All sizes are measured with the C encoder. New tables
change the wire format and require a new test vector in docs/reference/protocol/codec.md.
"""

import ctypes
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.optimize import minimize
from scipy.special import ndtr, softmax

import pircore
from pircore.bindings.declarations import CORE_DIRECTORY
from pirlink.samples import CodeArray
from pirnode.window import NOMINAL_SAMPLES
from tools.compression.corpus import load_training_set
from tools.compression.tables import (
    FEATURE_COUNT,
    LTP_INITIAL_GAIN,
    MIXTURE_SIGMAS,
    PROFILE_COUNT,
    TAP_COUNT,
    CodecTables,
    Float64Array,
    Int64Array,
)
from tools.datasets import get_dataset_directory

INITIAL_PROFILE = [0] * TAP_COUNT + [130, 120, 70, 180, 130]
# The bound on the taps keeps every prediction well within the int32 range.
LOWER_BOUNDS = np.array([-3000] * TAP_COUNT + [0, 0, 0, 1, 0])
UPPER_BOUNDS = np.array([3000] * TAP_COUNT + [250] + [255] * 4)
FINITE_DIFFERENCE_STEP = 6
# Long-term prediction (LTP) costs instructions, so a profile uses it only if it reduces the size by
# this fraction.
MIN_LTP_SAVING = 0.01
_ENCODER_SOURCES = ("step_detection.c", "parameter_search.c", "range_encoder.c")
CDF_GRID = np.linspace(-16, 16, 4097)


def _get_pointer(array: Any) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


class ProfileEvaluator:
    """Encodes the training windows with candidate profiles, using the C encoder."""

    def __init__(self, windows: list[tuple[CodeArray, int]], tables: CodecTables) -> None:
        self.install_tables(tables)
        self._workspaces = np.zeros((len(windows), pircore.SCRATCH_BYTES), np.uint8)
        self.features = np.zeros((len(windows), FEATURE_COUNT), np.int16)
        for (codes, bits), workspace, features in zip(
            windows, self._workspaces, self.features, strict=True
        ):
            self._library.prepare_window(
                _get_pointer(workspace),
                _get_pointer(codes),
                len(codes),
                bits,
                _get_pointer(features),
            )

    def install_tables(self, tables: CodecTables) -> None:
        """Write `tables` to codec_tables.h and rebuild the encoder with them."""
        (CORE_DIRECTORY / "codec" / "codec_tables.h").write_text(tables.format_header())
        parts = [CORE_DIRECTORY / "codec" / name for name in _ENCODER_SOURCES]
        sources = [Path(__file__).with_name("trial.c"), *parts]
        with tempfile.TemporaryDirectory() as build_directory:
            library = f"{build_directory}/trial.so"
            flags = ["-O3", "-shared", "-fPIC", "-Wl,-Bsymbolic", f"-I{CORE_DIRECTORY}"]
            subprocess.run(["cc", *flags, *map(str, sources), "-o", library], check=True)
            self._library = ctypes.CDLL(library)

    def encode_windows(
        self, profile: Int64Array, window_indices: Int64Array
    ) -> tuple[Any, Any, Any]:
        """Return each window's size in bits, and each difference's residual and scale in codes."""
        chosen, sizes = window_indices.astype(np.int32), np.empty(len(window_indices), np.float32)
        errors, scales = np.empty((2, len(window_indices) * (NOMINAL_SAMPLES - 1)), np.float32)
        inputs = _get_pointer(self._workspaces), _get_pointer(chosen), len(chosen)
        outputs = map(_get_pointer, (sizes, errors, scales))
        self._library.evaluate_profile(*inputs, struct.pack("4h5Bx", *profile), *outputs)
        return sizes, errors, scales

    def count_bits(self, profile: Int64Array, window_indices: Int64Array) -> float:
        return float(self.encode_windows(profile, window_indices)[0].sum())


def optimize_profile(
    evaluator: ProfileEvaluator,
    tables: CodecTables,
    profile: Int64Array,
    window_indices: Int64Array,
) -> Int64Array:
    """Return `profile` after one Newton step with a line search.

    The Hessian is approximated by the sum of the outer products of the per-sample gradients (BHHH).
    """
    sizes, errors, scales = evaluator.encode_windows(profile, window_indices)
    cdf = tables.evaluate_cdf(CDF_GRID)
    density = np.gradient(cdf, CDF_GRID)
    edges = np.array([errors - 0.5, errors + 0.5]) / scales
    probability = np.diff(np.interp(edges, CDF_GRID, cdf), axis=0)[0] + 1e-5
    densities = np.interp(edges, CDF_GRID, density)
    error_gradient = ((densities[1] - densities[0]) / scales / probability).astype(np.float32)
    scale_gradient = (-np.diff(densities * edges, axis=0)[0] / scales / probability).astype(
        np.float32
    )

    parameter_count = len(profile) if profile[LTP_INITIAL_GAIN] else LTP_INITIAL_GAIN
    gradients = np.empty((parameter_count, len(errors)), np.float32)
    for index in range(parameter_count):
        perturbed = profile.copy()
        delta = (
            FINITE_DIFFERENCE_STEP
            if profile[index] + FINITE_DIFFERENCE_STEP <= 255
            else -FINITE_DIFFERENCE_STEP
        )
        perturbed[index] += delta
        _, new_errors, new_scales = evaluator.encode_windows(perturbed, window_indices)
        change = error_gradient * (new_errors - errors) + scale_gradient * (new_scales - scales)
        gradients[index] = change / delta
    # Clip outliers, which would otherwise inflate the Hessian and stall the optimization.
    norms = np.linalg.norm(gradients, axis=0)
    clipped = gradients / np.maximum(1, norms / (2 * norms.mean() + 1e-9))
    gradient, hessian = gradients.sum(1), clipped @ clipped.T
    is_at_bound = np.where(
        gradient > 0,
        profile[:parameter_count] >= UPPER_BOUNDS[:parameter_count],
        profile[:parameter_count] <= LOWER_BOUNDS[:parameter_count],
    )
    step = np.linalg.solve(hessian + np.diag(1e-3 + 1e6 * is_at_bound), gradient)

    best, min_bits = profile, sizes.sum()
    for step_size in (0.1, 0.3, 1, 3):
        candidate = profile.copy()
        candidate[:parameter_count] = np.clip(
            np.rint(candidate[:parameter_count] + step_size * step),
            LOWER_BOUNDS[:parameter_count],
            UPPER_BOUNDS[:parameter_count],
        )
        if (bits := evaluator.count_bits(candidate, window_indices)) < min_bits:
            best, min_bits = candidate, bits
    return best


def disable_unprofitable_ltp(
    evaluator: ProfileEvaluator, profile: Int64Array, window_indices: Int64Array
) -> Int64Array:
    """Return `profile`, with its LTP gains zeroed if LTP saves less than MIN_LTP_SAVING."""
    without_ltp = np.where(np.arange(len(profile)) < LTP_INITIAL_GAIN, profile, 0)
    saving = 1 - evaluator.count_bits(profile, window_indices) / evaluator.count_bits(
        without_ltp, window_indices
    )
    return without_ltp if saving < MIN_LTP_SAVING else profile


def reinitialize_unused_profiles(
    profiles: Int64Array, assignments: Int64Array, cluster_features: Float64Array
) -> None:
    """Reassign each profile with under 1 % of the windows to half of the most dispersed cluster."""
    for unused_index in np.flatnonzero(
        np.bincount(assignments, minlength=PROFILE_COUNT) < len(assignments) / 100
    ):
        groups = [np.flatnonzero(assignments == index) for index in range(PROFILE_COUNT)]
        window_indices = max(
            groups,
            key=lambda group: len(group) and len(group) * cluster_features[group].std(0).sum(),
        )
        _, labels = kmeans2(cluster_features[window_indices], 2, minit="++", seed=0)
        profiles[unused_index] = profiles[assignments[window_indices[0]]]
        assignments[window_indices[labels == 1]] = unused_index


def optimize_mixture(
    evaluator: ProfileEvaluator, tables: CodecTables, groups: list[Int64Array]
) -> Float64Array:
    """Return the mixture weights after expectation-maximization on every 23rd residual."""
    runs = [
        evaluator.encode_windows(*pair)[1:] for pair in zip(tables.profiles, groups, strict=True)
    ]
    errors, scales = np.hstack(runs)[:, ::23, None]
    likelihoods = ndtr((0.5 - abs(errors)) / scales / MIXTURE_SIGMAS) + 1e-12
    likelihoods -= ndtr((-0.5 - abs(errors)) / scales / MIXTURE_SIGMAS)
    mixture_weights = tables.mixture_weights
    for _ in range(10):
        mixture_weights = (
            mixture_weights
            * (likelihoods.T @ (1 / (likelihoods @ mixture_weights)))
            / len(likelihoods)
        )
    return mixture_weights


def fit_selector(features: Any, costs: Float64Array) -> Int64Array:
    """Return linear selector weights that minimize the expected excess size.

    Args:
        features: One row per window. The last column is a constant.
        costs: The size in bits of each window (row) under each profile (column).
    """
    mean, deviation = features.mean(0), features.std(0)
    mean[-1], deviation[-1] = 0, features[0, -1]
    inputs = (features - mean) / deviation
    regrets = (costs - costs.min(1, keepdims=True)) / 100
    targets = softmax(-2 * regrets, axis=1)

    def compute_loss(weights: Float64Array, use_cross_entropy: bool) -> tuple[float, Float64Array]:
        probabilities = softmax(inputs @ weights.reshape(FEATURE_COUNT, PROFILE_COUNT), axis=1)
        if use_cross_entropy:
            value, gradient = (
                -(targets * np.log(probabilities + 1e-30)).sum(),
                probabilities - targets,
            )
        else:
            expected = (probabilities * regrets).sum(1, keepdims=True)
            value, gradient = expected.sum(), probabilities * (regrets - expected)
        return value + 0.01 * weights @ weights, (inputs.T @ gradient).ravel() + 0.02 * weights

    # The cross-entropy loss is convex, so its optimum initializes the expected-regret loss.
    weights = np.zeros(FEATURE_COUNT * PROFILE_COUNT)
    for use_cross_entropy in (True, False):
        weights = minimize(
            compute_loss,
            weights,
            (use_cross_entropy,),
            "L-BFGS-B",
            jac=True,
            options={"maxiter": 200},
        ).x
    scores = weights.reshape(FEATURE_COUNT, PROFILE_COUNT).T / deviation
    scores[:, -1] -= scores @ mean / deviation[-1]
    return np.asarray(np.rint(scores * 9999 / abs(scores).max()), np.int64)


@click.command(help=__doc__)
@click.option("--rounds", default=14, show_default=True, help="Number of training rounds.")
def main(rounds: int) -> None:
    mixture_weights = np.array([0.03, 0.3, 0.5, 0.12, 0.035, 0.01, 0.005])
    profiles = np.array([INITIAL_PROFILE] * PROFILE_COUNT)
    tables = CodecTables(
        profiles, np.zeros((PROFILE_COUNT, FEATURE_COUNT), np.int64), mixture_weights
    )
    evaluator = ProfileEvaluator(load_training_set(get_dataset_directory()), tables)
    features = evaluator.features.astype(float)
    all_indices = np.arange(len(features))
    # The initial clustering weights the signal's spectral shape more than its amplitude.
    cluster_features = np.column_stack(
        [features[:, 1:6] - features[:, :1], features[:, [0, 6]] / 3]
    )
    _, assignments = kmeans2(
        cluster_features * [2, 2, 2, 2, 0.5, 1, 1], PROFILE_COUNT, minit="++", seed=0
    )
    for round_index in range(rounds):
        if round_index < rounds - 3:
            reinitialize_unused_profiles(profiles, assignments, cluster_features)
        groups = [np.flatnonzero(assignments == index) for index in range(PROFILE_COUNT)]
        for profile, window_indices in zip(profiles, groups, strict=True):
            if len(window_indices) > 1:
                for _ in range(1 if round_index else 3):
                    profile[:] = optimize_profile(
                        evaluator, tables, profile, window_indices[round_index % 2 :: 2]
                    )
                if round_index == rounds - 2:
                    profile[:] = disable_unprofitable_ltp(evaluator, profile, window_indices)
        tables.mixture_weights = optimize_mixture(evaluator, tables, groups)
        costs = np.column_stack(
            [evaluator.encode_windows(profile, all_indices)[0] for profile in profiles]
        )
        tables.selector_weights = fit_selector(features, costs.astype(float))
        assignments = (features @ tables.selector_weights.T).argmax(1)
        evaluator.install_tables(tables)
        chosen, best = costs[all_indices, assignments].mean() / 8, costs.min(1).mean() / 8
        print(
            f"Round {round_index + 1}: {chosen:.1f} bytes per channel "
            f"({best:.1f} with optimal selection)"
        )


if __name__ == "__main__":
    main()
