"""The result of one check."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from pirlink.errors import PirlinkError

Status = Literal["ok", "note", "fault"]


@dataclass(frozen=True)
class Finding:
    """The result of one check. The field names are the keys of `pirlink doctor --json`.

    Attributes:
        subject: What was checked.
        status: "ok"; "note" if an optional component is unavailable; or "fault".
        sentence: What was found, and the fix if there is one.
    """

    subject: str
    status: Status
    sentence: str


def run_check(subject: str, check: Callable[[], str], failure_status: Status = "fault") -> Finding:
    """Call `check`, which returns a description on success and raises PirlinkError otherwise."""
    try:
        return Finding(subject, "ok", check())
    except PirlinkError as error:
        return Finding(subject, failure_status, str(error))
