from datetime import datetime

import numpy as np
import pytest

import pirlink
from pirlink.runfile.writer import RunWriter
from pirlink.samples import ChannelInfo
from tests.host.run_fixtures import execute_sql

ECG = ChannelInfo("ECG", "mV", 12, 3.3 / 4096, -1.65)
PPG = ChannelInfo("PPG", "counts", 19, 1.0, 0.0)


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    """A 96 s CSV recording whose ECG has two gaps, one of them across a window boundary."""
    windows = list(pirlink.open_source("synthetic", windows=4).windows()) * 3
    ecg = np.concatenate([window.ecg for window in windows]) * 0.001 - 2
    ppg = np.concatenate([window.ppg for window in windows]) * 1.0
    ecg[1500:1600] = ecg[2990:3020] = np.nan
    times = np.datetime64("2024-03-25T10:20:30.250") + np.arange(len(ecg)) * np.timedelta64(8, "ms")
    rows = ("{},{:.3f},{:.0f}".format(*row) for row in zip(times, ecg, ppg, strict=True))
    path = tmp_path_factory.mktemp("recording") / "wearer.csv"
    path.write_text("\n".join(["time,II [mV],PLETH", *rows]))
    return path


@pytest.fixture(scope="session")
def run_file(recording, tmp_path_factory):
    """A run of `recording` with window 6 lost, five rhythm readings and one marker."""
    path = tmp_path_factory.mktemp("run") / "run.db"
    settings = pirlink.Settings(str(recording), rhythm=False, note="=HYPERLINK(1);@x é", seed=3)
    pirlink.run(settings, path)
    for table in ("samples", "beats"):
        execute_sql(path, f"DELETE FROM {table} WHERE window = 6")
    for index, rhythm in enumerate(["af"] * 2 + ["regular"] * 3):
        statement = "INSERT INTO readings VALUES (?, ?, '', '', 0.9, 0, '{}')"
        execute_sql(path, statement, (index, rhythm))
    with pirlink.Run(path) as run:
        run.add_marker("+stood up", 17.5)
    return path


@pytest.fixture
def write_run(tmp_path):
    """Return a function that writes a run from (index, start_s, ecg, ppg, columns) tuples."""

    def write_windows(windows, ecg=ECG, ppg=PPG, start_time=datetime(2025, 1, 2, 3, 4, 5), note=""):
        path = tmp_path / "run.db"
        metadata = {"ecg": ecg, "ppg": ppg, "start_time": start_time, "note": note}
        metadata |= {
            "settings": pirlink.Settings(),
            "channel": {},
            "costs": {},
            "source": "synthetic",
        }
        writer = RunWriter.create(path, metadata, durable=False)
        writer.publish_file()
        for index, start_s, *channels, columns in windows:
            columns = dict(columns)
            bits = columns.pop("bits", None)
            writer.insert_beats(index, columns.pop("beats_from", "ecg"), columns.pop("beats", ()))
            defaults = {"vitals": "on_time", "boot_id": "a", "continuous": 1}
            writer.update_window(
                index, defaults | {"state_ecg": "good", "state_ppg": "good"} | columns
            )
            writer.update_start_times(index, index, start_s, 8)
            for channel, info, codes in zip(("ecg", "ppg"), (ecg, ppg), channels, strict=True):
                if codes is not None:
                    writer.insert_samples(index, channel, bits or info.bits, np.asarray(codes))
        writer.set_metadata({"closed": True})
        writer.commit()
        writer.close()
        return path

    return write_windows
