"""TX power and PHY selection."""

import pytest

from pirboards.drivers.link_adaptation import LinkAdaptation


def create_settled_adaptation(rssi_dbm):
    adaptation = LinkAdaptation()
    for _ in range(10):
        adaptation.record_rssi(rssi_dbm)
    return adaptation


@pytest.mark.parametrize(
    ("rssi_dbm", "expected"),
    [(-40, (-20, 2)), (-55, (-8, 2)), (-70, (0, 2)), (-87, (0, 2)), (-92, (8, 1))],
)
def test_settings_follow_rssi(rssi_dbm, expected):
    adaptation = create_settled_adaptation(rssi_dbm)
    assert (adaptation.tx_power_dbm, adaptation.phy_mbps) == expected


def test_power_rises_at_once_and_falls_gradually():
    adaptation = create_settled_adaptation(-40)
    adaptation.record_rssi(-80)
    assert adaptation.tx_power_dbm == 0
    adaptation.record_rssi(-40)
    assert adaptation.tx_power_dbm == 0


def test_failures_raise_power_until_their_margin_has_decayed():
    adaptation = create_settled_adaptation(-40)
    for _ in range(1000):
        adaptation.record_failure()
    assert (adaptation.tx_power_dbm, adaptation.phy_mbps) == (8, 1)
    for _ in range(40):
        adaptation.record_rssi(-40)
    assert (adaptation.tx_power_dbm, adaptation.phy_mbps) == (-20, 2)
