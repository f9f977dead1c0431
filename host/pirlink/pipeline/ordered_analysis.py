"""Makes the host's analysis independent of the order in which waveforms arrive.

A window's result is a pure function of its samples and of the states that the preceding five
windows left. Whenever a window's state is new or has changed, the windows that read it are marked
stale and recomputed, oldest first. The state is a set of decaying averages, so the changes stop
once a recomputed state equals the stored one. With no window stale, every result equals that of
in-order delivery.
"""

import pickle
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from pirlink.rhythm import Reading, RhythmReader
from pirlink.rhythm.feature_extractor import WindowHistory, extract_features
from pirlink.rhythm.host_analyzer import HostAnalyzer, WindowAnalysis, WindowSamples
from pirlink.rhythm.model_inputs import CONTEXT_WINDOW_COUNT, Vitals
from pirlink.runfile.analysis_cache import AnalysisCache
from pirnode.wire.vitals import MAX_AGE_WINDOWS

# Windows cached while the node has only sent single-shot windows, which are never retransmitted.
_SINGLE_SHOT_RETENTION_WINDOWS = 256
_PRUNE_INTERVAL_WINDOWS = 32


class AnalysisInput(NamedTuple):
    window_index: int
    samples: WindowSamples
    vitals: Vitals
    # The window was sent once, without beats, so the host's beats are stored.
    is_single_shot: bool = False
    # The policy assigned inference to the host, so the host's heart rate is stored.
    is_edge: bool = False


class AnalysisResult(NamedTuple):
    window: AnalysisInput
    analysis: WindowAnalysis
    reading: Reading | None


class _WindowState(NamedTuple):
    analyzer_state: bytes
    history: WindowHistory | None


class OrderedAnalysis:
    """Analyzes windows as they arrive, and recomputes those that a late window affects.

    Args:
        reader: The rhythm model, or None to detect beats only.
    """

    def __init__(self, reader: RhythmReader | None) -> None:
        self._reader = reader
        self._analyzer = HostAnalyzer()
        self._cache = AnalysisCache()
        self._load_state = lru_cache(2 * CONTEXT_WINDOW_COUNT)(_load_state)
        self._stale_indices: set[int] = set()
        self._first_missing_index = 0
        self._next_prune_index = 0
        self._retention_windows = _SINGLE_SHOT_RETENTION_WINDOWS

    def add_window(self, window: AnalysisInput) -> AnalysisResult:
        """Analyze a newly received window, using the preceding windows received so far."""
        self._cache.set_input(window.window_index, pickle.dumps(window))
        result = self._analyze_window(window)
        self._prune_cache(window.window_index, window.is_single_shot)
        return result

    def skip_window(self, index: int) -> None:
        """Record that window `index` will never be analyzed, so that the cache can be pruned."""
        self._cache.set_input(index, None)
        self._prune_cache(index, is_single_shot=False)

    def recompute_stale_windows(self) -> Iterator[AnalysisResult]:
        """Yield replacement results, oldest first. Stopping early leaves the rest stale."""
        while self._stale_indices:
            index = min(self._stale_indices)
            self._stale_indices.remove(index)
            yield self._analyze_window(pickle.loads(self._cache.get_input(index)))

    def _analyze_window(self, window: AnalysisInput) -> AnalysisResult:
        index, samples = window.window_index, window.samples
        context_count = CONTEXT_WINDOW_COUNT - 1 if self._reader else 1
        stored_states = self._cache.get_states(index - context_count, index + context_count)
        previous = [
            self._load_state(stored_states[i]) if i in stored_states else None
            for i in range(index - context_count, index)
        ]
        analyzer_state = previous[-1].analyzer_state if previous[-1] else None
        analysis = self._analyzer.analyze_window(samples, analyzer_state)
        reading = history = None
        if self._reader:
            histories = [state.history if state else None for state in previous]
            features = extract_features(samples, analysis, window.vitals, histories)
            reading, history = self._reader.classify_features(index, features), features.history
        new_state = pickle.dumps(_WindowState(analysis.state, history))
        if new_state != stored_states.get(index):
            self._cache.set_state(index, new_state)
            self._stale_indices.update(i for i in stored_states if i > index)
        return AnalysisResult(window, analysis, reading)

    def _prune_cache(self, index: int, is_single_shot: bool) -> None:
        """Delete the windows that precede the context of every missing or stale window."""
        if not is_single_shot:
            self._retention_windows = MAX_AGE_WINDOWS
        if index < self._next_prune_index:
            return
        self._next_prune_index = index + _PRUNE_INTERVAL_WINDOWS
        first_index = max(self._first_missing_index, index - self._retention_windows)
        while first_index in self._cache:
            first_index += 1
        self._first_missing_index = first_index
        self._cache.delete_before(
            min([first_index, *self._stale_indices]) - CONTEXT_WINDOW_COUNT + 1
        )


def _load_state(data: bytes) -> _WindowState:
    state: _WindowState = pickle.loads(data)
    return state
