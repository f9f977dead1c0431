import pytest

from pirlink.board_models import BOARD_MODELS, NANO, XIAO
from pirlink.errors import SettingsError
from pirlink.toolchain.wiring import load_wiring_overrides, resolve_wiring


@pytest.fixture
def resolve_text(tmp_path):
    def resolve(text, model=XIAO):
        (tmp_path / "wiring.toml").write_text(text)
        return resolve_wiring(model, load_wiring_overrides(tmp_path / "wiring.toml"))

    return resolve


@pytest.mark.parametrize("model", BOARD_MODELS.values(), ids=BOARD_MODELS)
def test_default_pins_are_distinct_with_either_ecg_sensor(resolve_text, model):
    assert resolve_text("", model).MARKERS
    assert resolve_text('sensors = ["max30003", "max30102"]', model).MARKERS


def test_pin_names_and_numbers_are_equivalent(resolve_text):
    by_name = resolve_text('scl = "D4"\nsda = "p1.11"\necg_ain = "A5"\nlead_off = ["P0.3", "D0"]')
    assert by_name == resolve_text("scl = 4\nsda = 43\necg_ain = 3\nlead_off = [3, 2]")
    assert resolve_text('scl = "D9"', NANO).ACCEL_I2C == (27, 31)


def test_default_markers_give_way_to_another_use(resolve_text):
    assert resolve_text('scl = "D8"').MARKERS == ()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('scl = "D4"', r"D4 \(P0\.04\) twice, for scl and for sda"),
        ('lead_off = ["D1", 3]', "twice, for lead_off and for lead_off"),
        ('sda = "D0"', "twice, for sda and for ecg_ain"),
        ('scl = "D8"\nmarkers = ["D8"]', "twice, for scl and for markers"),
        ('sensors = ["ad8232", "max30003"]', "twice, for lead_off and for ecg_spi"),
        ('scl = "D11"', "scl is 'D11', which is not a pin of the Seeed XIAO"),
        ('scl = "P0.32"', "not a pin"),
        ('scl = "P1.16"', "not a pin"),
        ('ecg_ain = "D6"', "ecg_ain is 'D6', which is not an analog input"),
        ('scl = "clock"', "scl"),
        ('drivers = ["absent.py"]', r"Cannot read the driver .*absent\.py"),
    ],
)
def test_invalid_wiring_names_the_key(resolve_text, text, message):
    with pytest.raises(SettingsError, match=message):
        resolve_text(text)
