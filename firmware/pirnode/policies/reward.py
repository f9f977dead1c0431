"""The reward that the node computes for a Deliver plan. For SendOnce, the host computes it."""

from pirnode.policies.base import Deliver, Situation
from pirnode.wire.session_config import COST_SHIFT, SessionConfig

# The percentage of its PIV that a waveform earns if it misses the deadline.
LATE_CREDIT_PERCENT = 25


def compute_reward(
    config: SessionConfig,
    situation: Situation,
    plan: Deliver,
    is_late: bool,
    frame_count: int,
    feedback_count: int,
) -> int:
    """Return a window's utility minus its energy cost, in Q16.

    Args:
        config: Gives the cost of a frame in each direction.
        situation: Gives the window's priority and the battery level.
        plan: The window's plan. Without a waveform, the utility is 0.
        is_late: Whether the window was still queued when its round ended.
        frame_count: Frames sent for the window.
        feedback_count: Feedback frames received for the window.
    """
    credit_percent = 0 if not plan.waveform else LATE_CREDIT_PERCENT if is_late else 100
    utility = (min(situation.worth, 100) * credit_percent << 16) // 10000
    cost = frame_count * config.packet_cost + feedback_count * config.feedback_cost
    # The weight of energy rises linearly from 1 with a full battery to 2 with an empty one.
    return utility - (cost >> COST_SHIFT - 16) * (200 - situation.battery_percent) // 100
