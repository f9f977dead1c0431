import subprocess
import sys

import pytest

import pirlink


@pytest.mark.parametrize(
    ("error_name", "call"),
    [
        ("SettingsError", lambda: pirlink.Settings(frame=5)),
        ("SourceError", lambda: pirlink.open_source("missing.csv")),
        ("RunFileError", lambda: pirlink.Run("missing.db")),
        ("DeviceNotFoundError", lambda: pirlink.run(pirlink.Settings(device="serial:missing"))),
        ("AuthenticationError", lambda: pirlink.import_keys("missing.key")),
    ],
)
def test_errors_have_distinct_subclasses(tmp_path, monkeypatch, error_name, call):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(pirlink.PirlinkError) as caught:
        call()
    assert type(caught.value) is getattr(pirlink, error_name)


@pytest.mark.parametrize("is_verbose", [False, True])
def test_traceback_and_debug_log_appear_only_with_verbose(tmp_path, is_verbose):
    command = [sys.executable, "-m", "pirlink", *["--verbose"] * is_verbose, "run", "missing.csv"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    assert "missing.csv" in result.stderr.splitlines()[-1]
    assert ("Traceback" in result.stderr, "DEBUG" in result.stderr) == (is_verbose, is_verbose)
