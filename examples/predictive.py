"""A model-predictive policy, which estimates the channel's Markov chain as it runs.

It counts the transitions between the good and the bad state, and keeps the recent SNRs of each
state. For the next window it predicts the distribution of the erasure probability, and selects the
redundancy with the highest expected reward. It uses NumPy, so it runs only on `--device emulator`:

    pirlink compare --policies predictive.py,linucb,oracle --param history_size=200
"""

from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, erfc

from pirnode.policies.base import Policy, SendOnce, Situation

SOURCE_SYMBOLS = 32
PACKET_BITS = 512
REPAIR_COUNTS = np.array([2, 8, 20])


@dataclass
class UserPolicy(Policy):
    # The reward that one more packet costs: the paper's energy weight of 4 times 2 mJ.
    packet_cost: float = 0.008
    # The number of SNR observations kept for each state.
    history_size: int = 100

    def __post_init__(self) -> None:
        # Rows are the previous state, and columns the next. The prior is that states persist.
        self.transition_counts = np.array([[9.0, 1.0], [1.0, 9.0]])
        self.snr_history_db = [deque([snr_db], self.history_size) for snr_db in (18.0, 7.0)]
        self.previous_state = 0

    def choose(self, situation: Situation) -> SendOnce:
        state = situation.link_bad
        self.transition_counts[self.previous_state, state] += 1
        self.snr_history_db[state].append(situation.snr_eighths_db / 8)
        self.previous_state = state

        next_state_probabilities = (
            self.transition_counts[state] / self.transition_counts[state].sum()
        )
        decode_probabilities = next_state_probabilities @ [
            compute_decode_probabilities(np.array(history)) for history in self.snr_history_db
        ]
        rewards = (
            situation.found.piv / 100 * decode_probabilities - self.packet_cost * REPAIR_COUNTS
        )
        repair_count = int(REPAIR_COUNTS[np.argmax(rewards)])
        return SendOnce(f"R{repair_count} edge", repair_count, edge=True)


def compute_decode_probabilities(snr_db: np.ndarray) -> np.ndarray:
    """Return, for each of REPAIR_COUNTS, the mean probability of decoding over the given SNRs."""
    bit_error_rates = erfc(np.sqrt(10 ** (snr_db / 10))) / 2
    erasures = 1 - (1 - bit_error_rates) ** PACKET_BITS
    return bdtr(REPAIR_COUNTS, SOURCE_SYMBOLS + REPAIR_COUNTS, erasures[:, None]).mean(axis=0)
