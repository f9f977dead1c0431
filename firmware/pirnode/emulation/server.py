"""A command server through which a host steps a Node on the host's virtual clock."""

import hashlib
import struct

from pirnode import ticks
from pirnode.emulation.oracle import Oracle
from pirnode.emulation.user_policy import UserPolicyError, load_user_policy
from pirnode.log.block_device import BlockDevice, MemoryBlockDevice
from pirnode.node import Node
from pirnode.policies.base import Policy, SendOnce
from pirnode.window import Window
from pirnode.wire import sample_messages, vitals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# Requests. The first byte is the kind. The server also accepts those of `sample_messages`.
# A chunk of the policy source for the next BOOT.
POLICY_TEXT = 0x54
# Creates a new node. Fields: the run's seed, the boot count and the log's capacity.
BOOT = 0x42
BOOT_FORMAT = "<QII"
# Sets `Oracle.inputs`.
ORACLE_INPUTS = 0x48
ORACLE_INPUTS_FORMAT = "<B12i"
LINK_LOST = 0x4C
# Delivers host frames, then polls the node. Fields: the kind, the time in ms and a frame's airtime
# in microseconds; then each frame, prefixed by its length.
STEP = 0x50
STEP_FORMAT = "<BIH"
STEP_HEADER_BYTES = 7
# Submits the window that the sample messages have filled. Fields: as STEP, with no frames.
SUBMIT = 0x57

# Responses. The first byte is the kind.
# A frame that the node transmitted.
FRAME = b"F"
# The reply to SUBMIT: the vitals, `payload_bytes` as a u16, then the plan's name.
TRACE = b"T"
_MAX_NAME_CHARACTERS = 40
# The last reply to STEP: the node's wait in ms or -1, and the number of queued windows.
STATUS = b"S"
STATUS_FORMAT = "<iI"
# The message of a UserPolicyError. At up to 4 bytes per character, it fits one serial frame.
POLICY_ERROR = b"E"
_MAX_ERROR_CHARACTERS = 120

# As the policy source, this selects the Oracle.
ORACLE = "oracle"


def derive_emulated_secret(seed: bytes) -> bytes:
    """Return the key that the host and an emulated node derive from the packed run seed."""
    return hashlib.sha256(b"secret" + seed[:8]).digest()


def _create_memory_device(capacity_bytes: int) -> BlockDevice:
    return MemoryBlockDevice(bytearray(capacity_bytes))


def create_emulated_node(
    boot_fields: bytes,
    policy_source: str,
    mark_stage: "Callable[[int], None] | None" = None,
    policy_class: "type[Policy] | None" = None,
    create_device: "Callable[[int], BlockDevice]" = _create_memory_device,
) -> Node:
    """Return a deterministic node.

    Args:
        boot_fields: The fields of a BOOT request.
        policy_source: A user's policy, ORACLE, or empty.
        mark_stage: Passed to the Node.
        policy_class: A user's policy that is already loaded, in place of `policy_source`.
        create_device: Returns the log's storage, given its capacity in bytes.
    """
    device = create_device(struct.unpack(BOOT_FORMAT, boot_fields)[2])
    if policy_source:
        policy_class = Oracle if policy_source == ORACLE else load_user_policy(policy_source)
    # The seed and the boot count.
    entropy = hashlib.sha256(boot_fields[:12]).digest()
    return Node(derive_emulated_secret(boot_fields), entropy, policy_class, mark_stage, device)


class EmulationServer:
    """Executes requests on a node that `create_node` returns at each BOOT."""

    def __init__(self, create_node: "Callable[[bytes, str], Node]" = create_emulated_node) -> None:
        self._create_node = create_node
        self._policy_source = b""
        self._sample_parser = sample_messages.SampleMessageParser(Window())
        self.node: Node | None = None

    def handle_message(self, message: bytes, emit: "Callable[[bytes], None]") -> None:
        """Execute the request `message`, and call `emit` with each response."""
        try:
            self._dispatch_message(message, emit)
        except UserPolicyError as error:
            emit(POLICY_ERROR + str(error)[:_MAX_ERROR_CHARACTERS].encode())

    def _dispatch_message(self, message: bytes, emit: "Callable[[bytes], None]") -> None:
        kind = message[0]
        if kind == POLICY_TEXT:
            self._policy_source += message[1:]
        elif kind == BOOT:
            # Release the previous node first, since the heap cannot hold two.
            self.node = None
            policy_source, self._policy_source = self._policy_source.decode(), b""
            self.node = self._create_node(bytes(message[1:]), policy_source)
        elif kind == sample_messages.SAMPLES or kind == sample_messages.CLOSE:
            self._sample_parser.parse_message(message)
        elif self.node is None:
            raise ValueError(f"request {kind} before BOOT")
        elif kind == STEP:
            self._handle_step(self.node, message, emit)
        elif kind == SUBMIT:
            self._handle_submit(self.node, struct.unpack(STEP_FORMAT, message)[1], emit)
        elif kind == ORACLE_INPUTS and isinstance(self.node.policy, Oracle):
            self.node.policy.inputs = struct.unpack(ORACLE_INPUTS_FORMAT, message)[1:]
        elif kind == LINK_LOST:
            self.node.handle_disconnect()

    def _handle_submit(self, node: Node, now_ms: int, emit: "Callable[[bytes], None]") -> None:
        node.submit_window(self._sample_parser.window, now_ms)
        packed, situation = bytearray(vitals.VITALS_BYTES), node.situation
        window_number = node.next_window_number - 1
        vitals.write_vitals(packed, window_number, situation.found, situation.battery_percent)
        if isinstance(node.plan, SendOnce) and node.plan.edge:
            vitals.set_waveform_status(packed, 0, vitals.FOR_EDGE)
        plan_name = node.plan.name[:_MAX_NAME_CHARACTERS].encode()
        emit(TRACE + packed + struct.pack("<H", node.payload_bytes) + plan_name)

    def _handle_step(self, node: Node, message: bytes, emit: "Callable[[bytes], None]") -> None:
        _, start_ms, airtime_us = struct.unpack_from(STEP_FORMAT, message)
        offset = STEP_HEADER_BYTES
        while offset < len(message):
            end = offset + 1 + message[offset]
            node.receive_frame(message[offset + 1 : end], start_ms)
            offset = end
        now_ms, sent_count = start_ms, 0
        node.log.finish_work()
        while batch := node.poll_frames(now_ms):
            for frame in batch:
                emit(FRAME + frame)
            sent_count += len(batch)
            now_ms = (start_ms + sent_count * airtime_us // 1000) & ticks.MASK
        node.log.finish_work()
        queued_count = node.log.count_windows()
        emit(STATUS + struct.pack(STATUS_FORMAT, node.get_wait_ms(now_ms), queued_count))
