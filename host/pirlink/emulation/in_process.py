"""The device `emulator`: the firmware under CPython, in the host's process."""

import sys
from contextlib import ExitStack, nullcontext, redirect_stdout

from pirlink.emulation.base import Device
from pirlink.settings import Settings
from pirnode.emulation.server import EmulationServer, create_emulated_node
from pirnode.node import Node
from pirnode.policies.base import Policy


class InProcessDevice(Device):
    """Calls the server directly. As on other devices, a user's policy prints to standard error."""

    max_message_bytes = 8192

    def __init__(self, settings: Settings) -> None:
        self.server = EmulationServer(self._create_node)
        self._resources = ExitStack()
        self._policy_class: type[Policy] | None = None
        if settings.has_user_policy:
            from pirlink.policies.desktop import open_policy

            policy = open_policy(
                settings.policy, settings.policy_text, settings.params, settings.seed
            )
            with redirect_stdout(sys.stderr):
                self._policy_class = self._resources.enter_context(policy)

    def send_request(self, message: bytes) -> list[bytes]:
        records: list[bytes] = []
        with redirect_stdout(sys.stderr) if self._policy_class else nullcontext():
            self.server.handle_message(message, records.append)
        return records

    def close(self) -> None:
        self._resources.close()

    def _create_node(self, boot_fields: bytes, policy_source: str) -> Node:
        return create_emulated_node(boot_fields, policy_source, policy_class=self._policy_class)
