"""Decides at which level the PPG runs in the next window, for `--sensing adaptive`."""

import pircore
from pirnode.assessment import GOOD
from pirnode.policies.base import Policy, Situation
from pirnode.window import PPG_FULL, PPG_LOW, PPG_OFF, Window
from pirnode.wire.session_config import SessionConfig

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pirnode.policies.sensing_learner import SensingLearner

# The PPG stays at its full level for this many windows after a possible emergency.
EMERGENCY_HOLD_WINDOWS = 4
# At PPG_LOW, a sensor measures one sample in this many, and its driver interpolates the others.
_LOW_LEVEL_STRIDE = 5


class SensingController:
    """Applies the rules that no policy can override, and otherwise asks the policy or the learner.

    Attributes:
        level: The PPG's level in the window that is being sampled.
    """

    def __init__(self) -> None:
        self.level = PPG_FULL
        self._hold_count = 0
        self._learner: SensingLearner | None = None

    def mask_window(self, window: Window) -> None:
        """Remove from an injected or replayed `window` the samples that `level` does not take."""
        if window.ppg_level > self.level:
            window.ppg_level = self.level
            if self.level == PPG_OFF:
                window.ppg.count = 0
            else:
                ppg = window.ppg
                pircore.quantize_samples(ppg.samples, ppg.count, 1, _LOW_LEVEL_STRIDE)
                pircore.dequantize_samples(ppg.samples, ppg.count, 1, _LOW_LEVEL_STRIDE, ppg.bits)

    def select_level(
        self,
        window: Window,
        situation: Situation,
        policy: Policy | None,
        config: SessionConfig | None,
    ) -> int:
        """Set and return `level` for the window that follows `window`."""
        is_ppg_missing = window.ppg_level != PPG_OFF and not window.ppg.count
        if policy is None or config is None or not config.is_sensing_adaptive or is_ppg_missing:
            self.level = PPG_FULL
            return PPG_FULL
        min_level = self._compute_min_level(situation)
        level = policy.choose_ppg_level(situation)
        if level is None:
            level = self._ask_learner(situation, config, min_level)
        self.level = max(level, min_level)
        return self.level

    def _compute_min_level(self, situation: Situation) -> int:
        if situation.found.emergency:
            self._hold_count = EMERGENCY_HOLD_WINDOWS
        if self._hold_count:
            self._hold_count -= 1
            return PPG_FULL
        return PPG_OFF if situation.found.state_ecg == GOOD else PPG_LOW

    def _ask_learner(self, situation: Situation, config: SessionConfig, min_level: int) -> int:
        if self._learner is None:
            try:
                # Imported on demand, to save heap.
                from pirnode.policies.sensing_learner import SensingLearner

                self._learner = SensingLearner()
            except MemoryError:
                # The heap is fragmented. Keep sensing, and try again after the next window.
                return PPG_FULL
        self._learner.config = config
        return self._learner.choose_level(situation, min_level)
