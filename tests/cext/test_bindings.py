"""Both bindings reject invalid buffers, and no function writes past the end of a short one."""

import base64
import ctypes
import json
import re
from array import array
from pathlib import Path

import numpy as np
import pytest

import pircore
import pirlink
from pirboards import selftest
from pircore.bindings.declarations import parse_prototypes
from pirlink.models.channel import ChannelModel, ChannelState
from pirnode.analysis import WindowAnalyzer
from pirnode.analysis.pulse_tracker import PulseTracker
from pirnode.bandit import Bandit
from pirnode.window import Window
from tests.cext import invalid_calls
from tools.build import run_script

PROTOTYPES = {prototype.name: prototype for prototype in parse_prototypes()}
NODE_FUNCTIONS = {prototype.name for prototype in parse_prototypes(node=True)}
# No call of these is valid on another CPU. The virtual board's tests cover them.
BOARD_ONLY_FUNCTIONS = {"enable_softdevice", "sleep_tickless"}
# These buffers may have any length: the function processes less, or reports it in its result.
VARIABLE_LENGTH_BUFFERS = {
    ("capture_adc", "samples"),
    ("capture_fifo", "entries"),
    ("capture_fifo", "samples"),
    ("extract_interval_features", "beats"),
    ("expand", "data"),
    ("rlnc_get_coefficients", "row"),
}


def call_every_function():
    selftest.run_self_test()
    for policy in "adaptive", "fixed-rate":
        channel = ChannelModel(0, 1, ChannelState(erasure=0.05))
        pirlink.run(pirlink.Settings(policy=policy, channel=channel, windows=6, rhythm=False))
    scratch, window = bytearray(pircore.SCRATCH_BYTES), Window()
    window.ppg.count = 1000
    for axis in window.accel:
        axis.count = 200
    WindowAnalyzer(scratch).analyze_window(window)
    PulseTracker(scratch).track_pulse(window.accel)
    pircore.extract_ventricular_features(scratch, 0)
    Bandit(2, 2).forget(1)
    Bandit(2, 2).seed(1)
    pircore.rlnc_get_coefficients(bytearray(8), 1, 9)
    pircore.capture_adc(array("i", range(8)), 0, array("h", range(8)), array("i", (0, 0)))
    state = array("i", [6, 3, 2, 16] + [0] * (pircore.FIFO_STATE_LENGTH - 4))
    pircore.capture_fifo(array("i", range(8)), 0, bytes(12), state)
    pircore.find_extremes(array("i", range(8)), 0, 8, array("i", (0, 0)))
    pircore.measure_deviation(array("i", range(8)), 1, 7)
    pircore.measure_roughness(array("i", range(8)), 8, 5)
    pircore.measure_max_error(array("i", range(8)), 8, 3, 2, 12)
    pircore.quantize_samples(array("i", range(8)), 8, 3, 2)
    pircore.dequantize_samples(array("i", range(8)), 8, 3, 2, 12)


@pytest.fixture(scope="module")
def valid_calls():
    """The arguments of the first call of each function, keyed by function name."""
    recorded = {}

    def create_spy(name, original):
        def record_call(*arguments):
            recorded.setdefault(
                name,
                [
                    base64.b64encode(bytes(argument)).decode() if parameter.span else int(argument)
                    for parameter, argument in zip(
                        PROTOTYPES[name].parameters, arguments, strict=True
                    )
                ],
            )
            return original(*arguments)

        return record_call

    with pytest.MonkeyPatch.context() as patch:
        for name in PROTOTYPES:
            patch.setattr(pircore, name, create_spy(name, getattr(pircore, name)))
        call_every_function()
    return recorded


def write_cases(valid_calls, names, path):
    lines = [
        json.dumps(
            [
                name,
                arguments,
                [get_typecode(parameter) for parameter in PROTOTYPES[name].parameters],
            ]
        )
        + "\n"
        for name, arguments in valid_calls.items()
        if name in names
    ]
    path.write_text("".join(lines))
    return str(path)


def get_typecode(parameter):
    return {"int16": "h", "int32": "i"}.get(parameter.span and parameter.span.item_type, "B")


def test_valid_calls_cover_every_function_with_a_buffer(valid_calls):
    buffer_functions = {
        name
        for name, prototype in PROTOTYPES.items()
        if any(parameter.span for parameter in prototype.parameters)
    }
    assert buffer_functions - valid_calls.keys() == BOARD_ONLY_FUNCTIONS


def test_cffi_rejects_invalid_arguments(valid_calls, tmp_path):
    for name, index, results in invalid_calls.run_invalid_calls(
        write_cases(valid_calls, PROTOTYPES, tmp_path / "cases")
    ):
        parameter = PROTOTYPES[name].parameters[index]
        span, context = parameter.span, (name, parameter.name, results)
        assert "overrun" not in results.values(), context
        invalid = {"none", "number"} if span else {"none", "huge", "float"}
        if span and valid_calls[name][index]:
            assert results["whole"] == "accepted", context
            invalid |= {"read-only"} if span.writable else set()
            invalid |= {"odd address"} if span.element_size > 1 else set()
            invalid |= set() if (name, parameter.name) in VARIABLE_LENGTH_BUFFERS else {"0"}
        if span and span.item_type:
            invalid |= {f"typecode {code}" for code in invalid_calls.TYPECODES}
            invalid.remove(f"typecode {get_typecode(parameter)}")
        assert {results[case] for case in invalid} == {"rejected"}, context


@pytest.mark.parametrize("dtype", ["int64", "int16", "uint8", "uint32", "float32", ">i4"])
def test_codec_rejects_samples_that_are_not_int32(dtype):
    samples, scratch = np.zeros(400, dtype), bytearray(pircore.SCRATCH_BYTES)
    output = bytearray(pircore.COMPRESSED_MAX_BYTES)
    with pytest.raises(TypeError, match="compress: samples must hold int32 items, got format"):
        pircore.compress(output, 0, samples, 100, 12, scratch)
    with pytest.raises(TypeError, match="expand: samples must hold int32 items, got format"):
        pircore.expand(samples, output, 0, 100, 12)


@pytest.mark.parametrize(
    "samples",
    [np.int32([5, 6, 7]), memoryview(array("i", [5, 6, 7])), (ctypes.c_int32 * 3)(5, 6, 7)],
)
def test_codec_accepts_any_int32_buffer(samples):
    output, decoded = np.zeros(pircore.COMPRESSED_MAX_BYTES, np.uint8), array("i", [0] * 3)
    pircore.compress(output, 0, samples, 3, 12, bytearray(pircore.SCRATCH_BYTES))
    pircore.expand(decoded, output, 0, 3, 12)
    assert decoded.tolist() == [5, 6, 7]


def test_cffi_rejects_misaligned_int32_buffer():
    samples = memoryview(bytearray(17))[1:].cast("i")
    with pytest.raises(ValueError, match="out of range"):
        pircore.expand(samples, bytes(16), 0, 4, 12)


def test_range_error_names_arguments_but_not_buffer_contents():
    with pytest.raises(
        ValueError, match=r"seal\(data=<8 bytes>, start=0, length=99, key=<32 bytes>"
    ):
        pircore.seal(bytearray(8), 0, 99, b"k" * 32, bytes(12), b"", 8)


@pytest.mark.parametrize("name", PROTOTYPES)
def test_docstring_documents_every_parameter_and_the_result(name):
    docstring = getattr(pircore, name).__doc__
    documented = re.findall(r"^    (\w+): ", docstring, re.MULTILINE)
    assert documented == [parameter.name for parameter in PROTOTYPES[name].parameters]
    assert "\nReturns:\n" in docstring


def test_micropython_binding_matches_cffi(valid_calls, require_device, tmp_path):
    require_device("micropython")
    cases_path = tmp_path / "cases"
    script = (
        Path(invalid_calls.__file__).read_text()
        + "for row in run_invalid_calls(CASES): print(json.dumps(row))"
    )
    expected = list(
        invalid_calls.run_invalid_calls(write_cases(valid_calls, NODE_FUNCTIONS, cases_path))
    )
    output = run_script("micropython", script.replace("CASES", repr(str(cases_path))))
    assert output.startswith("[") and "Traceback" not in output, output[-500:]
    assert list(map(json.loads, output.splitlines())) == expected
