"""The host's side of the link, with no I/O. Frames and the time go in; frames and events out."""

from pirlink.receiver.events import SessionEstablished, Waveform, WindowReceived
from pirlink.receiver.receiver import Receiver

__all__ = ["Receiver", "SessionEstablished", "Waveform", "WindowReceived"]
