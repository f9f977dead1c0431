import pytest

from pirlink.errors import SettingsError
from pirlink.models.cost_table import load_costs
from pirlink.models.costs import PAPER_COSTS, OperationCounts


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("packet_j = 0\nfeedback_j = 1e-5\nidle_w = 1e-3", "above 0"),
        (
            "packet_j = {value = 1e-5, origin = 'guessed'}\nfeedback_j = 1e-5\nidle_w = 1e-3",
            "one of modelled, simulated, measured, got 'guessed'.*packet_j",
        ),
        ("packet_j = nan\nfeedback_j = 1e-5\nidle_w = 1e-3", "packet_j"),
        ("packet_j = 1e-5\nidle_w = 1e-3", "feedback_j"),
        ("packet_j = 1e-5\nfeedback_j = 1e-5\nidle_w = 1e-3\nidle_j = 1", "idle_j"),
    ],
)
def test_load_costs_rejects_invalid_file(tmp_path, text, expected_message):
    (tmp_path / "costs.toml").write_text(f"volts = 3\nbattery_mah = 100\n{text}")
    with pytest.raises(SettingsError, match=expected_message):
        load_costs(tmp_path / "costs.toml")


def test_penalty_per_transmitted_byte_is_independent_of_table():
    def compute_penalty(costs, packet_count):
        parts_j = costs.compute_energy_parts(OperationCounts(packet_count))
        return costs.compute_energy_penalty(sum(parts_j.values()))

    board_costs = load_costs("nrf52840")
    assert board_costs.packet_j < PAPER_COSTS.packet_j / 100
    # 64 frames of 20 bytes against 20 packets of 64 bytes.
    assert compute_penalty(board_costs, 64) == pytest.approx(compute_penalty(PAPER_COSTS, 20))
