"""Files in the layouts that devices and their programs write, generated from one known signal."""

import struct
import warnings
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from zipfile import ZipFile

import edfio
import numpy as np
import pytest
import scipy.io

import pirlink
from pirlink import SourceError

RATE_HZ = 125
SAMPLES = np.rint(900 * np.sin(np.arange(2000) / 9) + np.arange(2000) % 7).astype(int)
INDICES = range(len(SAMPLES))
START = datetime(2024, 3, 5, 10, tzinfo=UTC)
PRIVATE_TEXT = "Private Placeholder"


def format_rows(template, **columns):
    """Format `template` for each sample, with its index i, value v and time t in seconds."""
    return "".join(
        template.format(
            i=i,
            v=SAMPLES[i],
            t=i / RATE_HZ,
            **{name: column[i] for name, column in columns.items()},
        )
        + "\n"
        for i in INDICES
    )


def get_burst_times_s(burst_rows, spacing_s):
    rows = np.arange(len(SAMPLES))
    return (
        START.timestamp()
        + rows // burst_rows * burst_rows / RATE_HZ
        + rows % burst_rows * spacing_s
    )


def read_values(path, channel="ecg", **options):
    with warnings.catch_warnings(action="error"):
        source = pirlink.open_source(path, bits=16, **options)
        codes = np.concatenate([getattr(window, channel) for window in source.windows()])
    info = getattr(source, channel)
    return np.where(codes < 0, np.nan, info.offset + info.step * codes), source


ARRIVALS = [(START + timedelta(seconds=i // 50 * 0.3)).isoformat() for i in INDICES]
TEXT_FILES = {
    "apple_french": (
        f'Nom,{PRIVATE_TEXT}\nDate de naissance,"1 janv. 1980"\n'
        'Date,2024-03-05 11:00:00 +0100\nAppareil,"Watch6,7"\nFréquence,125 hertz\n\n'
        "Dérivation,Dérivation I\nUnité,µV\n\n" + format_rows('"{v},000"'),
        {},
    ),
    "apple_split_at_decimal_comma": (
        "Gerät;Watch6,7\nMessrate;125 Hertz\n\nEinheit;µV\n\n" + format_rows("{v};000"),
        {},
    ),
    "apple_japanese": (
        f'名前,{PRIVATE_TEXT}\nデバイス,"Watch7,1"\nサンプルレート,125ヘルツ\n\n単位,µV\n\n'
        + format_rows("{v}.0"),
        {},
    ),
    "biopac": (
        "a.acq\n8 msec/sample\n2 channels\nRSP100C\nVolts\nECG100C\nmV\nmin\tCH1\tCH5\t\n"
        "\t2000\t2000\t\n" + format_rows("{t:.1f}\t0.5\t{v}.0\t"),
        {},
    ),
    "labchart": (
        "Interval=\t8 ms\nChannelTitle=\tECG\tPulse\nUnitName=\tmV\t*\nRange=\t10 V\t10 V\n"
        + format_rows("{t}\t{v}\t0{note}", note=["\t#* stood up" * (i == 70) for i in INDICES]),
        {},
    ),
    "shimmer": (
        '"sep=\t"\nS_Timestamp_Unix_CAL\tS_ECG_LA-RA_24BIT_CAL\tS_ECG_LL-RA_24BIT_CAL\t\n'
        "ms\tmV\tmV\t\n" + format_rows("{ms}\t1\t{v}\t", ms=1709632800000 + 8 * np.arange(2000)),
        {},
    ),
    "openbci_3": (
        "%OpenBCI Raw EEG Data\n%\n%Sample Rate = 125.0 Hz\n" + format_rows("{i}, {v}, 0.1"),
        {"ecg": "2"},
    ),
    "openbci_5": (
        "%OpenBCI Raw EXG Data\n%Sample Rate = 125 Hz\nSample Index, EXG Channel 0, Timestamp\n"
        + format_rows("{n}, {v}, {s:.3f}", n=np.arange(2000) % 256, s=get_burst_times_s(60, 0.001)),
        {"ecg": "EXG Channel 0"},
    ),
    "opensignals_short": (
        '# OpenSignals Text File Format\n# {"a": {"sensor": ["ECG"], "sampling rate": 125}}\n'
        "# EndOfHeader\n" + format_rows("0\t0\t0\t0\t0\t{v}"),
        {},
    ),
    "labelled": ("Starting...\n" + format_rows("raw=7, ecg={v}"), {"fs": 125}),
    "serial_monitor": (format_rows("10:00:{t:06.3f} -> ecg:{v} x:1"), {}),
    "bursts": ("time,ecg\n" + format_rows("{s:.3f},{v}", s=get_burst_times_s(4, 0.001)), {}),
    "long_bursts": (
        "time,ecg\n" + format_rows("{s:.4f},{v}", s=get_burst_times_s(100, 0.0001)),
        {"fs": 125},
    ),
    "device_clock": (
        "received_at,esp32_millis,ecg\n"
        + format_rows("{at},{ms},{v}", at=ARRIVALS, ms=8 * np.arange(2000)),
        {},
    ),
    "device_counter": (
        "received_at,sample,ecg\n" + format_rows("{at},{i},{v}", at=ARRIVALS),
        {"fs": 125},
    ),
    "torn_first_time": (
        "time_ms,ecg\n35,9\n" + format_rows("{ms},{v}", ms=1341000 + 8 * np.arange(2000)),
        {},
    ),
    "two_sensors": ("time_s,sensor,value\n" + format_rows("{t},ecg,{v}\n{t},ppg,{i}"), {}),
    "numbered": ("Time,1,2\n" + format_rows("{t},{v},0"), {"ecg": "1"}),
}


@pytest.mark.parametrize("resaving", ["original", "title and CRLF"])
@pytest.mark.parametrize("name", TEXT_FILES)
def test_text_file_gives_exact_samples(tmp_path, name, resaving):
    text, options = TEXT_FILES[name]
    if resaving != "original":
        text = f"Morning recording\n\n{text}".replace("\n", "\r\n")
    (tmp_path / "a.txt").write_text(text, "utf-8", newline="")
    values, source = read_values(tmp_path / "a.txt", **options)
    np.testing.assert_allclose(values, SAMPLES, atol=1e-6)
    assert PRIVATE_TEXT not in repr(source)
    if name in ("apple_french", "shimmer", "device_clock"):
        assert source.start_time == START


def test_empatica_header_is_start_time_and_rate(tmp_path):
    (tmp_path / "BVP.csv").write_text("1709632800.00\n64.000000\n" + format_rows("{v}"))
    values, source = read_values(tmp_path / "BVP.csv", "ppg")
    assert (source.start_time, np.isfinite(values).sum() // RATE_HZ) == (START, 2000 // 64)
    assert np.nanmax(np.abs(values)) < 1000
    with pytest.raises(SourceError, match="64 Hz in line 2"):
        pirlink.open_source(tmp_path / "BVP.csv", fs=128)


@pytest.mark.parametrize(
    ("header", "template", "replacement", "row_count"),
    [
        ("ecg", "{v}", "!", 600),
        ("ecg", "{v}", "35Starting", 1),
        ("time_ms,ecg", "{ms},{v}", "81500,81500,381", 1),
        ("time_ms,ecg", "{ms},{v}", "40,381", 1),
        ("", "ecg={v}", "Leads off!", 300),
    ],
)
def test_rows_without_sample_become_gaps(tmp_path, header, template, replacement, row_count):
    lines = format_rows(template, ms=50_000 + 8 * np.arange(2000)).splitlines()
    lines[1100 : 1100 + row_count] = [replacement] * row_count
    (tmp_path / "a.txt").write_text("\n".join([header, *lines]))
    values, source = read_values(tmp_path / "a.txt", fs=125)
    expected = SAMPLES.astype(float)
    expected[1100 : 1100 + row_count] = np.nan
    np.testing.assert_allclose(values, expected, atol=1e-6)
    assert any(n.startswith(f"{row_count} ") and "1,102" in n for n in source.notices)


def test_irregular_packet_loss_is_not_mistaken_for_bursts(tmp_path):
    is_kept = np.repeat(np.random.default_rng(0).random(200) > 0.2, 10)
    is_kept[[0, -1]] = True
    lines = np.array(format_rows("{t},{v}").splitlines())[is_kept]
    (tmp_path / "a.csv").write_text("\n".join(["time_s,ecg", *lines]))
    np.testing.assert_allclose(
        read_values(tmp_path / "a.csv")[0], np.where(is_kept, SAMPLES, np.nan)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",".join(map(str, SAMPLES)), "samples in one row"),
        ("time_s,device,ecg,ppg\n" + format_rows("{t},A,{v},1\n{t},B,0,1"), "column 'device'"),
        (f"Name,{PRIVATE_TEXT}\nDOB,x\n" + format_rows("{v},{v}"), "it has '1', '2'"),
    ],
    ids=["one row", "two devices", "personal details"],
)
def test_ambiguous_table_is_rejected_with_cause(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(SourceError, match=message):
        pirlink.open_source(tmp_path / "a.csv", fs=125)


@pytest.mark.parametrize(
    "header",
    [
        "a.mat 1 125 2000 05-Mar-2024 10:00:00\na.dat 16 1/mV 16 0 0 1234 0 II",
        "beats/a 1 125 2000\nbeats/a.dat 16 1/mV 16 0 0 0 0 II",
        "a 1 125 0\na.dat 16 1/mV 16 0 0 0 0 II",
        "a 1 125 2000 2024-03-05 10:00:00\na.dat 16 1/mV 16 0 0 0 0 II",
    ],
)
def test_irregular_wfdb_header_is_read_without_warning(tmp_path, header):
    (tmp_path / "a.hea").write_text(header + "\n")
    SAMPLES.astype("<i2").tofile(tmp_path / "a.dat")
    np.testing.assert_allclose(read_values(tmp_path / "a")[0], SAMPLES)


def write_edf(path, edit_header):
    signal = edfio.EdfSignal(SAMPLES / 1, RATE_HZ, label="ECG", physical_range=(-3276.8, 3276.7))
    content = edfio.Edf([signal]).to_bytes()
    path.write_bytes(edit_header(content[:512]) + content[512:])


def write_xdf(path):
    def pack_chunk(tag, content):
        return struct.pack("<BIH", 4, len(content) + 2, tag) + content

    header = (
        b"<info><name>Belt</name><type>ECG</type><channel_count>1</channel_count><nominal_srate>125"
        b"</nominal_srate><channel_format>float32</channel_format></info>"
    )
    samples = b"".join(struct.pack("<Bdf", 8, 50 + i / RATE_HZ, SAMPLES[i]) for i in INDICES)
    chunks = [
        pack_chunk(1, b"<info><version>1.0</version></info>"),
        pack_chunk(2, struct.pack("<I", 1) + header),
        pack_chunk(3, struct.pack("<IBI", 1, 4, len(SAMPLES)) + samples),
    ]
    path.write_bytes(b"XDF:" + b"".join(chunks))


def write_xlsx(path):
    text_cells = "".join(f'<c t="inlineStr"><is><t>{name}</t></is></c>' for name in ("t_s", "ECG"))
    rows = f"<row>{text_cells}</row>" + format_rows("<row><c><v>{t}</v></c><c><v>{v}</v></c></row>")
    relationship = '<Relationships><Relationship Id="a" Type="{}" Target="{}"/></Relationships>'
    prefix = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    with ZipFile(path, "w") as archive:
        archive.writestr(
            "_rels/.rels", relationship.format(f"{prefix}/officeDocument", "xl/workbook.xml")
        )
        archive.writestr(
            "xl/workbook.xml",
            f'<workbook xmlns:r="{prefix}"><sheets><sheet name="S" r:id="a"/></sheets></workbook>',
        )
        archive.writestr(
            "xl/_rels/workbook.xml.rels",
            relationship.format(f"{prefix}/worksheet", "worksheets/sheet1.xml"),
        )
        archive.writestr(
            "xl/worksheets/sheet1.xml", f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
        )


BINARY_WRITERS = {
    "comma.edf": lambda path: write_edf(path, lambda header: header.replace(b"3276.", b"3276,")),
    "nul.edf": lambda path: write_edf(path, lambda header: header.replace(b"  ", b"\0\0")),
    "a.bdf": lambda path: edfio.Bdf([edfio.BdfSignal(SAMPLES / 1, 125, label="ECG")]).write(path),
    "a.mat": lambda path: scipy.io.savemat(path, {"data": {"ecg": SAMPLES, "Fs": 125, "id": "x"}}),
    "a.npz": lambda path: np.savez(path, ecg=SAMPLES[:, None], sample_rate=125),
    "ecg.npy": lambda path: np.save(path, SAMPLES),
    "a.xdf": write_xdf,
    "a.xlsx": write_xlsx,
}


@pytest.mark.parametrize("name", BINARY_WRITERS)
def test_binary_file_gives_samples_or_error_if_truncated(tmp_path, name):
    BINARY_WRITERS[name](tmp_path / name)
    values, _ = read_values(tmp_path / name, fs=125 if name.endswith("npy") else None)
    np.testing.assert_allclose(values, SAMPLES, atol=0.1)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:150])
    with pytest.raises(SourceError, match=name):
        pirlink.open_source(tmp_path / name, fs=125)


def test_acqknowledge_channels_keep_their_rates(tmp_path, monkeypatch):
    (tmp_path / "a.acq").write_bytes(bytes(100))
    with pytest.raises(SourceError, match=r"a\.acq"):
        pirlink.open_source(tmp_path / "a.acq")
    # bioread cannot write files, so its result is substituted.
    channels = [
        SimpleNamespace(name="RSP100C", units="V", data=SAMPLES[::5], samples_per_second=25),
        SimpleNamespace(name="ECG100C", units="mV", data=SAMPLES, samples_per_second=125),
    ]
    monkeypatch.setattr("bioread.read", lambda file: SimpleNamespace(channels=channels))
    np.testing.assert_allclose(read_values(tmp_path / "a.acq")[0], SAMPLES)


@pytest.mark.parametrize(
    ("header", "template", "options"),
    [
        ("Time(ms),Main(mA),Main Voltage(V),", "{t},5,2.0,", {}),
        ("Time(ms),Main(mA)", "{batch},5", {"volts": 2}),
        ("#time,current,voltage,power,charge,energy", "{t},0.005,2,0.01,0,0", {"volts": 2}),
        ("Timestamp (S),Arc Main Current (A),Arc ADC Voltage (V)", "{t},0.005,9", {"volts": 2}),
        ("Time (s),Current (mA),Voltage (mV)", "{t},{milliamps},{millivolts}", {}),
        (
            "Wall-clock time (UTC),Main Current (A)",
            "2024-03-05T10:00:{t:06.3f}Z,0.005",
            {"volts": 2},
        ),
        ("Timestamp,Value", "{t},5000", {"volts": 2, "time_unit": "s", "current_unit": "µA"}),
    ],
)
def test_meter_trace_gives_energy(tmp_path, header, template, options):
    rows = np.arange(2000)
    columns = {
        "batch": np.round((rows // 5 + 1) * 0.04, 2),
        "milliamps": np.where(rows % 2, 8, 2),
        "millivolts": np.where(rows % 2, 1750, 3000),
    }
    (tmp_path / "a.csv").write_text(f"{header}\n{format_rows(template, **columns)}")
    analysis = pirlink.import_trace(tmp_path / "a.csv", **options)
    assert (analysis.duration_s, analysis.energy_j) == pytest.approx((16, 0.16), rel=1e-3)


@pytest.mark.parametrize(
    ("header", "template", "message"),
    [
        ("Time (s),Current (mA),Voltage (V)", "{t},5,1.8", "--volts 3.3 contradicts the 1.8 V"),
        ("Time(ms),Main(mA)", "{i},5", "--time-unit s or --time-unit ms"),
        ("Timestamp,Value", "{t},5", "give --time-unit"),
    ],
)
def test_ambiguous_meter_trace_names_option(tmp_path, header, template, message):
    (tmp_path / "a.csv").write_text(f"{header}\n{format_rows(template)}")
    with pytest.raises(pirlink.PirlinkError, match=message):
        pirlink.import_trace(tmp_path / "a.csv", 3.3)
