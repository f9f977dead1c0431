"""Which windows a host receives. The node keeps all others."""

from pirnode.log.entry import Entry
from pirnode.wire.log_messages import NO_END


class Selection:
    """The windows from `start` to before `end`: of one boot, or else of one source.

    Attributes:
        fields: All arguments, for comparison.
    """

    def __init__(
        self, source_token: int, start: int = 0, end: int = NO_END, boot_id: bytes = b""
    ) -> None:
        self.source_token = source_token
        self.start = start
        self.end = end
        self.boot_id = boot_id
        self.fields = source_token, start, end, boot_id

    def has_entry(self, entry: Entry) -> bool:
        if self.boot_id:
            return entry.boot_id == self.boot_id and entry.number < self.end
        # A run cannot store the windows around it, so it does not get a batch that includes any.
        is_in_range = self.start <= entry.number < self.end - entry.span
        return is_in_range and entry.source_token == self.source_token

    def is_run_over(self, window_number: int) -> bool:
        """Return whether this selects a run that ends before `window_number`."""
        return not self.boot_id and window_number >= self.end
