"""Selects the TX power and the PHY that hold a BLE connection at the least energy.

The RSSI at the board estimates the path loss. It cannot show that the host fails to receive the
board, so stalled notifications and lost connections add a margin, which then decays.
"""

_TX_POWERS_DBM = (-20, -16, -12, -8, -4, 0, 4, 8)
# TX power plus RSSI. It allows for a host that sends at up to 10 dBm and has a sensitivity of
# -90 dBm, and leaves 14 dB for fading.
_LINK_BUDGET_DBM = -66
# More than 0 dBm doubles or triples the radio's current, so the RSSI alone selects it only at or
# below this level. The 1M PHY, which gains 3 dB, is then used until the RSSI has recovered.
_WEAK_RSSI_DBM = -88
_RECOVERED_RSSI_DBM = -85
# The estimate follows a falling RSSI at once, and a rising one by this much per update.
_MAX_RISE_DB = 4
_MARGIN_STEP_DB = 8


class LinkAdaptation:
    """The control state, which lasts across connections.

    Attributes:
        tx_power_dbm: The TX power to use.
        phy_mbps: The PHY to request: 1 or 2.
    """

    def __init__(self) -> None:
        self.tx_power_dbm = 0
        self.phy_mbps = 2
        self._rssi_dbm = _LINK_BUDGET_DBM
        self._margin_db = 0

    def record_rssi(self, rssi_dbm: int) -> None:
        """Take one measurement. Call this once per window; the margin decays by 1 dB each time."""
        self._rssi_dbm = min(rssi_dbm, self._rssi_dbm + _MAX_RISE_DB)
        self._margin_db = max(0, self._margin_db - 1)
        self._select_settings()

    def record_failure(self) -> None:
        """Raise the TX power, after a stall or a supervision timeout."""
        if self.phy_mbps == 2 or self.tx_power_dbm < _TX_POWERS_DBM[-1]:
            self._margin_db += _MARGIN_STEP_DB
            self._select_settings()

    def _select_settings(self) -> None:
        is_weak = self._rssi_dbm <= _WEAK_RSSI_DBM
        required_dbm = _LINK_BUDGET_DBM - self._rssi_dbm
        required_dbm = (required_dbm if is_weak else min(required_dbm, 0)) + self._margin_db
        for power_dbm in _TX_POWERS_DBM:
            if power_dbm >= required_dbm:
                break
        self.tx_power_dbm = power_dbm
        if is_weak or required_dbm > power_dbm:
            self.phy_mbps = 1
        elif self._rssi_dbm >= _RECOVERED_RSSI_DBM and required_dbm <= 0:
            self.phy_mbps = 2
