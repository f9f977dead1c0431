"""The policy interface: a Policy receives a Situation and returns a Deliver or a SendOnce."""

from pirnode.assessment import NOISY, Assessment
from pirnode.loss_estimator import LossEstimator
from pirnode.window import PPG_FULL, PPG_OFF, Window
from pirnode.wire.session_config import DEFAULT_EXPLORATION, SessionConfig

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# Rewards, probabilities and features are Q16 fixed point.
Q16_ONE = 1 << 16
EMERGENCY_PRIORITY = 200
# An attached ECG without reliable beats may hide an arrhythmia, so it outranks a detached one.
_UNEXPLAINED_ECG_PRIORITY = 10
MAX_REPAIR = 200
MAX_SPARE = 200


def _check_integer(name: str, value: int, maximum: int) -> int:
    if isinstance(value, float) or not 0 <= value <= maximum:
        raise ValueError(f"{name} must be an integer from 0 to {maximum}, not {value}")
    return int(value)


class SendOnce:
    """The paper's plan: send 8-bit samples as 32 + `repair` symbols, with no retransmission.

    Args:
        name: Stored in the run file's `plan` column, in emulation.
        repair: Number of 64-byte repair symbols, 0 to 200. Other symbol sizes scale the count.
        edge: Whether the host computes the heart rate from the decoded samples.

    Raises:
        ValueError: `repair` is a float or is out of range.
    """

    def __init__(self, name: str, repair: int, edge: bool = False) -> None:
        self.name = name
        self.repair = _check_integer("repair", repair, MAX_REPAIR)
        self.edge = edge


class Deliver:
    """The adaptive link's plan: send the vitals, then the lossless waveform with hybrid ARQ.

    Args:
        name: Stored in the run file's `plan` column, in emulation.
        spare: Extra symbols in the first burst, as a percentage of those required, 0 to 200.
        hold_above: The loss percentage, 0 to 100, at which the waveform is queued for later
            instead of repaired. With 0 it is queued without being sent.
        waveform: False to send only the vitals, and discard the samples.

    Raises:
        ValueError: `spare` or `hold_above` is a float or is out of range.
    """

    def __init__(
        self, name: str, spare: int = 0, hold_above: int = 100, waveform: bool = True
    ) -> None:
        self.name = name
        self.spare = _check_integer("spare", spare, MAX_SPARE)
        self.hold_above = _check_integer("hold_above", hold_above, 100)
        self.waveform = waveform


class Situation:
    """The node's state when a window closes. A policy must not modify it.

    Attributes:
        symbols: A function that returns the lossless waveform's symbol count, padding included.
            Its first call for a window compresses that window.
        found: The window's Assessment.
        worth: The window's priority: its PIV in hundredths, plus 10 if the ECG is noisy; or 200
            for a possible emergency.
        battery_percent: Remaining charge, 0 to 100.
        rssi_dbm: The strength of the signal from the host, in dBm; 0 if unknown, as in emulation.
        ppg_level: The level at which the PPG ran in this window: 0 off, 1 low or 2 full.
        windows_since_ppg: Consecutive windows, up to this one, in which the PPG was off.
        forecast: The LossEstimator; `forecast.loss` is in 256ths. Only Deliver plans update it.
        link_bad: 1 if the channel was in its bad state during the last SendOnce window, else 0.
        snr_eighths_db: The SNR during the last SendOnce window, in 1/8 dB.
        erasure_average: Q16 moving average of the erasure probability over SendOnce windows.
    """

    def __init__(self, symbols: "Callable[[], int]") -> None:
        self.symbols = symbols
        self.found = Assessment()
        self.worth = 0
        self.battery_percent = 100
        self.rssi_dbm = 0
        self.ppg_level = PPG_FULL
        self.windows_since_ppg = 0
        self.forecast = LossEstimator()
        self.link_bad = 0
        self.snr_eighths_db = 18 * 8
        self.erasure_average = 0

    def set_assessment(self, assessment: Assessment, battery_percent: int) -> None:
        """Store a new window's analysis and battery level, and derive its priority."""
        self.found = assessment
        self.battery_percent = max(0, min(battery_percent, 100))
        self.worth = EMERGENCY_PRIORITY
        if not assessment.emergency:
            self.worth = assessment.piv
            if assessment.state_ecg == NOISY:
                self.worth += _UNEXPLAINED_ECG_PRIORITY

    def set_board_status(self, window: Window) -> None:
        """Store what the board reported with a new window."""
        self.rssi_dbm = window.rssi_dbm
        self.ppg_level = window.ppg_level
        self.windows_since_ppg = self.windows_since_ppg + 1 if window.ppg_level == PPG_OFF else 0

    def record_telemetry(self, link_bad: int, snr_eighths_db: int, erasure: int) -> None:
        """Store the host's channel report. The Q16 `erasure` has weight 0.3 in the average."""
        self.link_bad = link_bad
        self.snr_eighths_db = snr_eighths_db
        self.erasure_average = (7 * self.erasure_average + 3 * erasure) // 10


class Policy:
    """Base class of all policies. An instance lasts until the host changes `config`."""

    def __init__(self, config: "SessionConfig | None" = None) -> None:
        if config is not None:
            self.config = config

    def scale_exploration(self, default: int) -> int:
        """Return the exploration parameter `default`, scaled by `--exploration`."""
        return default * self.config.exploration // DEFAULT_EXPLORATION

    def choose(self, situation: Situation) -> "SendOnce | Deliver":
        """Return the plan for the window that has just closed."""
        raise NotImplementedError

    def choose_ppg_level(self, situation: Situation) -> "int | None":
        """Return the PPG's level for the next window: 0 off, 1 low, 2 full; None to use LinUCB.

        It is called after `choose`, only with `--sensing adaptive`. The node raises the level
        during and after a possible emergency, and while the ECG gives no heart rate.
        """
        return None

    def learn(self, reward: int) -> None:
        """Receive the Q16 reward of the latest plan. Not called if the outcome is unknown."""
