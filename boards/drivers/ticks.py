"""MicroPython's millisecond tick functions, typed with the plain integers that `pirnode` uses."""

TYPE_CHECKING = False
if TYPE_CHECKING:

    def ticks_ms() -> int: ...
    def ticks_add(ticks: int, delta_ms: int) -> int: ...
    def ticks_diff(end_ticks: int, start_ticks: int) -> int: ...

else:
    from time import ticks_add, ticks_diff, ticks_ms  # noqa: F401
