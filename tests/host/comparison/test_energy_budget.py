import json
import math
from dataclasses import replace

import pytest
from click.testing import CliRunner

import pirlink
from pirlink.cli.energy import command
from pirlink.comparison.energy_budget import BOARD_SETTINGS


def test_budget_parts_sum_to_total_and_determine_battery_life():
    arguments = ["budget", "--windows", "3", "--battery", "200", "--json"]
    document = json.loads(CliRunner().invoke(command, arguments, catch_exceptions=False).stdout)
    days = {(row["policy"], row["waveform"]): row["battery_days"] for row in document["budgets"]}
    assert document["origin"] == "modelled"
    assert days["adaptive", "never"] > days["adaptive", "always"] > days["always-edge", "always"]

    budget = pirlink.energy_budget(replace(BOARD_SETTINGS, windows=3))
    mean_current_ma = 1000 * budget.energy_j / 8 / 3.3
    assert math.fsum(budget.parts_j.values()) == pytest.approx(budget.energy_j)
    assert budget.battery_days == pytest.approx(100 / mean_current_ma / 24)
    assert days["adaptive", "always"] == pytest.approx(2 * budget.battery_days)
