"""The dependencies that a runner and its pipeline share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pirlink.pipeline.energy_accounting import EnergyMeter
from pirlink.runfile.writer import RunWriter
from pirlink.samples import Source
from pirlink.settings import Settings

if TYPE_CHECKING:
    from pirlink.rhythm import RhythmReader


@dataclass(frozen=True)
class RunContext:
    """The inputs, output and callbacks of one run.

    Attributes:
        settings: The run's options.
        source: The samples, or only their description if they come from a board.
        writer: The run file.
        rhythm_reader: The rhythm classifier, or None to skip classification.
        meter: The power meter, or None to log only modelled energy.
        on_progress: Called with the number of windows begun so far.
        on_notice: Called with a message about an event that does not end the run.
    """

    settings: Settings
    source: Source
    writer: RunWriter
    rhythm_reader: "RhythmReader | None" = None
    meter: EnergyMeter | None = None
    on_progress: Callable[[int], None] = lambda window_count: None
    on_notice: Callable[[str], None] = lambda message: None
