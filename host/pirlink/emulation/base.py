"""The interface of an emulated node, which runs in lockstep on the host's virtual clock."""

from abc import ABC, abstractmethod
from typing import Any


class Device(ABC):
    """Carries messages to a `pirnode.emulation.server.EmulationServer`, wherever that runs.

    Attributes:
        max_message_bytes: The size limit of a message for `send_request`.
    """

    max_message_bytes: int

    @abstractmethod
    def send_request(self, message: bytes) -> list[bytes]:
        """Have the server handle `message`, and return the records that it emitted."""

    def get_profile(self) -> dict[str, Any] | None:
        """Return the instruction and heap counts so far, or None if the device has no profiler."""
        return None

    @abstractmethod
    def close(self) -> None:
        """Stop the node, and release its resources."""
