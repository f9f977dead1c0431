"""Checks of the board. A failed check ends the sequence if later checks depend on it."""

from collections.abc import Iterator
from typing import Any

from pirboards import recovery, selftest
from pirboards.protocol import KEY_FILE
from pirlink import keystore
from pirlink.board_models import BoardModel
from pirlink.doctor.finding import Finding, run_check
from pirlink.errors import DeviceError, PirlinkError
from pirlink.flashing import upgrade
from pirlink.flashing.ble_check import check_ble_driver
from pirlink.flashing.identify import find_incompatibility, get_install_hint, identify_board_model
from pirlink.flashing.log_chip import LogChip, probe_log_chip
from pirlink.flashing.repl import RemoteExecutionError, Repl, open_repl
from pirlink.flashing.transaction import read_installed_firmware, read_journal
from pirlink.samples import WINDOW_S
from pirlink.toolchain import firmware
from pirlink.toolchain.firmware import InstalledFirmware
from pirlink.toolchain.slots import Slot
from pirlink.transport.ble import BluetoothUnavailableError
from pirnode.log.block_device import RAM_LOG_BYTES

_SUPPORTED_SENSORS = {
    "ECG sensor": "AD8232, MAX30003 or MAX86150",
    "PPG sensor": "MAX30102, MAXM86161 or MAX86150",
    "Motion": "LSM6DS3TR-C",
}
# A typical window of ECG and PPG, and the share of the log's capacity that holds windows.
_WINDOW_BYTES, _USABLE_FRACTION = 1450, 0.93


def check_board(requested_port: str | None) -> Iterator[Finding]:
    subject = "Board"
    try:
        port = upgrade.find_board(requested_port)
        if port is None:
            raise DeviceError("The board is in its bootloader; run `pirlink flash`.")
        with open_repl(upgrade.stop_program(requested_port)) as repl:
            installed = read_installed_firmware(repl)
            model = identify_board_model(repl.runtime, installed.model if installed else None)
            yield Finding(subject, "ok", f"A {model.title} responds on {port}.")

            subject = "MicroPython"
            if cause := find_incompatibility(repl.runtime):
                raise DeviceError(f"{cause}; {get_install_hint(model)}.")
            yield Finding(subject, "ok", f"Version {repl.runtime.release}.")

            subject = "Firmware"
            if installed is None:
                raise DeviceError("The firmware is missing or incomplete; run `pirlink flash`.")
            journal = read_journal(repl, installed.slot) if installed.slot else {}
            yield (restarts := _check_starts(journal))
            slot = _mount_firmware(repl, model, installed)
            yield Finding(
                subject, "ok", f"Version {installed.version}, the same as on this computer."
            )
            yield (key := run_check("Key", lambda: _check_key(repl)))
            yield run_check("Self-test", lambda: _run_self_test(repl))

            subject = "Log"
            yield _check_log(probe_log_chip(repl, model))

            subject = "Sensors"
            yield from _check_sensors(repl, model)
            name, driver = repl.read_board_name(), repl.evaluate_expression("wiring.BLE_DRIVER")

        subject = "BLE link"
        if driver != "none" and "fault" not in (restarts.status, key.status):
            driver = "ubluepy" if journal.get(recovery.BLE_FALLBACK_KEY) else driver
            upgrade.wait_for_port(requested_port)
            result = check_ble_driver(requested_port, name, slot, driver)
            yield Finding(subject, "note" if result.has_fallen_back else "ok", result.message)
    except BluetoothUnavailableError:
        yield Finding(subject, "note", "Not tested, because this computer cannot use Bluetooth.")
    except PirlinkError as error:
        yield Finding(subject, "fault", str(error))


def _mount_firmware(repl: Repl, model: BoardModel, installed: InstalledFirmware) -> Slot:
    """Check the firmware's version, make it importable, and return its slot."""
    version = installed.version
    if installed.slot is None or version != firmware.compute_version(model):
        raise DeviceError(f"Version {version} differs from this computer's; run `pirlink flash`.")
    try:
        repl.execute_code(firmware.render_slot_mount(installed.slot) + "import pircore")
    except RemoteExecutionError as error:
        raise DeviceError(
            f"The firmware does not load ({error.cause}); run `pirlink flash`."
        ) from error
    return installed.slot


def _check_starts(journal: dict[str, Any]) -> Finding:
    """Report the board's latest failure, and whether repeated ones have changed its mode."""
    if "failure" not in journal:
        return Finding("Restarts", "ok", "No failure has been recorded since the last flash.")
    failed_starts = journal.get("failed_starts", 0)
    details = recovery.format_failure(journal["failure"])
    if failed_starts < recovery.SAFE_MODE_FAILED_STARTS:
        return Finding("Restarts", "note", f"The board has recovered from a failure. {details}")
    mode = "the REPL" if failed_starts >= recovery.REPL_FAILED_STARTS else "safe mode"
    return Finding(
        "Restarts",
        "fault",
        f"The board is in {mode} after {failed_starts} failed starts; press reset to try again, or "
        f"correct the cause and run `pirlink flash`. {details}",
    )


def _check_key(repl: Repl) -> str:
    name = repl.read_board_name()
    key = keystore.load_key(name)
    if not (KEY_FILE in repl.list_files() and repl.has_content(KEY_FILE, key)):
        raise keystore.create_key_rejected_error(name)
    return f"{name} and this computer have the same key."


def _run_self_test(repl: Repl) -> str:
    repl.execute_code(firmware.SELF_TEST_CODE)
    actual, expected = repl.evaluate_expression("run_self_test()"), selftest.run_self_test()
    if mismatches := [part for part in expected if actual.get(part) != expected[part]]:
        raise DeviceError(
            f"The board's results are wrong ({', '.join(mismatches)}); run `pirlink flash`, and "
            "if the failure persists, report it with your Arm compiler's version."
        )
    return f"The board's {', '.join(expected)} results match this computer's."


def _check_log(chip: LogChip | None) -> Finding:
    """Report where the board keeps unacknowledged windows, and for how long."""
    has_chip = chip is not None and not chip.has_other_data
    capacity_bytes = chip.capacity_bytes if chip and has_chip else RAM_LOG_BYTES
    minutes = capacity_bytes * _USABLE_FRACTION / _WINDOW_BYTES * WINDOW_S / 60
    if has_chip:
        size = f"{capacity_bytes / (1 << 20):g} MiB"
        return Finding(
            "Log", "ok", f"A {size} flash chip holds about {minutes / 60:.1f} hours of ECG and PPG."
        )
    cause = (
        "The flash chip holds other data, which `pirlink flash` backs up"
        if chip
        else "No flash chip responds"
    )
    return Finding(
        "Log",
        "note",
        f"{cause}; the queue in RAM holds about {minutes:.0f} minutes of ECG and PPG, and a reset "
        "clears it.",
    )


def _check_sensors(repl: Repl, model: BoardModel) -> Iterator[Finding]:
    """Report each sensor. None is required, since a run can use a recording or the clip."""
    repl.execute_code(firmware.render_sensor_probe(model))
    sensor_names = repl.evaluate_expression("sensor_names")
    for (subject, supported), name in zip(_SUPPORTED_SENSORS.items(), sensor_names, strict=True):
        if name:
            yield Finding(subject, "ok", f"The {name.upper()} responds.")
        else:
            hint = "if one is fitted, check its power and its wiring"
            yield Finding(subject, "note", f"No {supported} responds; {hint}.")
