import os
import shutil
import subprocess
import sys
from pathlib import Path

import pirlink
import pirnode
from pirlink import Settings

SHORT_SETTINGS = Settings("paper", windows=4, channel="none", rhythm=False)
# The policy's behaviour depends on a file that the cache key cannot cover.
POLICY_SOURCE = """
from pirnode.policies.base import Deliver, Policy

class UserPolicy(Policy):
    def choose(self, situation):
        with open({flag_path!r}) as file:
            return Deliver("plain", waveform=file.read() == "send")
"""


def test_firmware_change_invalidates_cached_trials(tmp_path):
    # `python -m` puts the working directory first on the path, so this copy is the one imported.
    firmware_directory = shutil.copytree(Path(pirnode.__file__).parent, tmp_path / "pirnode")
    (tmp_path / "sweep.toml").write_text('policies = ["rule"]\nseeds = 1\nwindows = [2, 3]')

    def run_sweep():
        command = [sys.executable, "-m", "pirlink", "compare", "--sweep", "sweep.toml", "--json"]
        return subprocess.run(
            [*command, "--jobs", "1"], cwd=tmp_path, capture_output=True, text=True, check=True
        ).stderr

    assert "Reused 0 of 2 trials" in run_sweep()
    assert "Reused 2 of 2 trials" in run_sweep()
    with (firmware_directory / "node.py").open("a") as file:
        file.write("MODIFIED = True\n")
    assert "Reused 0 of 2 trials" in run_sweep()


def test_policy_file_trials_are_reused_only_with_resume(tmp_path):
    flag_path, policy_path = tmp_path / "flag.txt", tmp_path / "policy.py"
    policy_path.write_text(POLICY_SOURCE.format(flag_path=str(flag_path)))

    def run_comparison(**options):
        comparison = pirlink.compare(
            SHORT_SETTINGS, ["rule", policy_path], 1, out=tmp_path / "trials.db", jobs=1, **options
        )
        packet_count = comparison.policies[str(policy_path)]["packets"].mean
        return comparison.reused_trial_count, packet_count > 5

    flag_path.write_text("send")
    assert run_comparison() == (0, True)
    flag_path.write_text("omit")
    assert run_comparison() == (1, False)
    assert run_comparison(resume=True) == (2, False)


def test_code_modified_after_import_bypasses_cache(tmp_path, monkeypatch):
    def count_reused_trials(seed_count):
        return pirlink.compare(
            SHORT_SETTINGS, ["rule"], seed_count, out=tmp_path / "trials.db", jobs=1
        ).reused_trial_count

    assert count_reused_trials(1) == 0
    with monkeypatch.context() as patch:
        patch.setattr(pirlink, "IMPORT_TIME_NS", os.stat(pirnode.__file__).st_mtime_ns - 1)
        assert count_reused_trials(2) == 0
    assert count_reused_trials(2) == 1


def test_recording_change_invalidates_cached_trials(tmp_path):
    recording_path = tmp_path / "recording.csv"
    settings = Settings(str(recording_path), fs=125, rhythm=False)

    def count_reused_trials(period):
        recording_path.write_text("ecg\n" + "".join(f"{i % period}\n" for i in range(2000)))
        # The size and the modification time stay the same.
        os.utime(recording_path, (0, 0))
        comparison = pirlink.compare(settings, ["rule"], 1, out=tmp_path / "trials.db", jobs=1)
        return comparison.reused_trial_count

    assert [count_reused_trials(period) for period in (7, 7, 9)] == [0, 1, 0]
