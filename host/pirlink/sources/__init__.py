"""Sample sources: two seeded synthetic generators, and recordings in files."""

import os

from pirlink.array_source import ArraySource, is_array_like
from pirlink.errors import SettingsError, SourceError
from pirlink.samples import MAX_WINDOWS, ChannelInfo, Source, SourceWindow
from pirlink.sources.synthetic import open_synthetic_source
from pirlink.sources.windowing import open_recording_source
from pirnode.window import MAX_BITS, MIN_BITS

__all__ = ["ChannelInfo", "Source", "SourceWindow", "open_source"]


def open_source(
    name: str | os.PathLike[str],
    *,
    ecg: str | None = None,
    ppg: str | None = None,
    accel: str | None = None,
    fs: float | None = None,
    bits: int | None = None,
    seed: int = 0,
    windows: int | None = None,
) -> Source:
    """Open a synthetic source or a recording as 8 s windows of ADC codes at 125 Hz.

    Args:
        name: "synthetic", "paper", the path of a recording, or arrays (see `ArraySource`).
        ecg: The ECG channel's name, its number from 1, or "none". By default it is found by name.
        ppg: The same for the PPG.
        accel: The accelerometer's channels as "X,Y,Z", or "none". By default, found by name.
        fs: The sample rate in Hz, for a table that does not state one.
        bits: The width of the codes. The default is 12, or 8 for "paper".
        seed: The random seed of a synthetic source.
        windows: The length of a synthetic source, or the most windows to read from a recording.

    Returns:
        The source. `windows()` iterates over its windows, `ecg` and `ppg` give each channel's
        scale, and `notices` lists what was selected, missing or clipped.

    Raises:
        SettingsError: An argument is out of range or does not apply to the source.
        SourceError: The recording is missing, malformed or ambiguous.
    """
    if is_array_like(name):
        name = ArraySource(name)  # type: ignore[arg-type]
    if bits is None:
        bits = 8 if name == "paper" else 12
    if not MIN_BITS <= bits <= MAX_BITS:
        raise SettingsError(f"--bits must be from {MIN_BITS} to {MAX_BITS}, not {bits}.")
    if windows is not None and not 1 <= windows <= MAX_WINDOWS:
        raise SettingsError(f"--windows must be from 1 to {MAX_WINDOWS:,}, not {windows}.")
    ecg, ppg, accel = (
        "none" if option and option.lower() == "none" else option for option in (ecg, ppg, accel)
    )
    if ecg == ppg == "none":
        raise SettingsError("--ecg none and --ppg none select no channel; omit one of them.")
    if name in ("paper", "synthetic"):
        if fs is not None:
            raise SettingsError(f"--fs {fs:g} does not apply to the source {name}; omit --fs.")
        if accel not in (None, "none"):
            raise SettingsError(f"The source {name} has no accelerometer; omit --accel {accel}.")
        return open_synthetic_source(str(name), ecg, ppg, bits, seed, windows)
    try:
        return open_recording_source(os.fspath(name), ecg, ppg, fs, bits, windows, accel)
    except OSError as error:
        raise SourceError(
            f"Cannot read {error.filename or name} ({error.strerror or error}); check its "
            "permissions, and the free space for temporary files."
        ) from error
