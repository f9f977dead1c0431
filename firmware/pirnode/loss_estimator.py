"""Estimates the frame loss rate from the received-frame counts in the host's feedback."""

# Loss rates are Q8 fixed point.
Q8_ONE = 256
# The weight of the moving average, in frames, when combined with the current window's counts.
_PRIOR_FRAME_COUNT = 3
# The loss rate assumed for a window without any feedback.
_NO_FEEDBACK_LOSS = 230
# The link is considered down after this many consecutive windows without feedback.
_LINK_DOWN_WINDOW_COUNT = 3


class LossEstimator:
    """An exponentially weighted moving average of the loss rate, updated once per window.

    Attributes:
        loss: The average, in Q8. The latest window has weight 3/4.
        recent_loss: Q8_ONE after a window with any loss, divided by 4 after each loss-free one.
            It signals a bad channel state even when the latest window lost few frames.
        baseline_loss: The tracked minimum of `loss`, which rises by 1 per window.
        no_feedback_count: Consecutive windows without feedback.
    """

    def __init__(self) -> None:
        self.loss = 0
        self.recent_loss = 0
        self.no_feedback_count = 0
        self.baseline_loss = 0

    def is_link_down(self) -> bool:
        return self.no_feedback_count >= _LINK_DOWN_WINDOW_COUNT

    def estimate_loss(self, reported_count: int, lost_count: int) -> int:
        """Return the Q8 loss rate, given the frame counts so far in the current window."""
        weighted_loss = lost_count * Q8_ONE + self.loss * _PRIOR_FRAME_COUNT
        return weighted_loss // (reported_count + _PRIOR_FRAME_COUNT)

    def record_window(self, reported_count: int, lost_count: int) -> None:
        """Update the estimates: feedback covered `reported_count` frames, `lost_count` lost."""
        observed = lost_count * Q8_ONE // reported_count if reported_count else _NO_FEEDBACK_LOSS
        self.no_feedback_count = 0 if reported_count else min(self.no_feedback_count + 1, Q8_ONE)
        if self.is_link_down():
            # An outage does not predict the loss rate after it.
            self.loss = self.baseline_loss
            return
        self.loss = (self.loss + 3 * observed) >> 2
        self.recent_loss = Q8_ONE if observed else self.recent_loss >> 2
        self.baseline_loss = min(self.baseline_loss + 1, self.loss)
