"""Classifies the heart rhythm of decoded windows. A research tool, not a medical device."""

from pirlink.rhythm.decision import Reading
from pirlink.rhythm.host_analyzer import WindowSamples, assess_windows
from pirlink.rhythm.labels import GROUP_OF, GROUPS, RHYTHMS
from pirlink.rhythm.model_inputs import NODES
from pirlink.rhythm.reader import RhythmReader

__all__ = [
    "GROUPS",
    "GROUP_OF",
    "NODES",
    "RHYTHMS",
    "Reading",
    "RhythmReader",
    "WindowSamples",
    "assess_windows",
]
