"""Detects corruption in a run file before its contents are exported or displayed."""

import sqlite3

from pirlink.runfile import schema
from pirlink.samples import ACCEL_CHANNELS
from pirnode.window import MAX_BITS, MAX_SAMPLES, MIN_BITS

_MAX_TIME_S = 1e9
_DELIVERY_STATUSES = ("on_time", "late", "missing", "dropped", "omitted", "partial")
# SQLite has no checksums, so `quick_check` accepts a damaged value in an intact page.
_ROW_CONDITIONS = {
    "windows": f"""start_s BETWEEN -{_MAX_TIME_S} AND {_MAX_TIME_S}
        AND vitals IN {_DELIVERY_STATUSES} AND waveform IN {_DELIVERY_STATUSES}""",
    "samples": f"""channel IN {(*schema.CHANNELS, *ACCEL_CHANNELS)}
        AND bits BETWEEN {MIN_BITS} AND {MAX_BITS}
        AND typeof(codes) = 'blob' AND length(codes) % iif(bits < 16, 2, 4) = 0
        AND length(codes) / iif(bits < 16, 2, 4) BETWEEN 1 AND {MAX_SAMPLES}""",
    "beats": f"""channel IN {schema.CHANNELS} AND typeof(offset_s) = 'real'""",
    "packets": f"time_s BETWEEN -{_MAX_TIME_S} AND {_MAX_TIME_S}",
    "readings": "json_valid(explanation)",
    "markers": "typeof(time_s) = 'real' AND typeof(text) = 'text'",
}


def check_integrity(connection: sqlite3.Connection) -> None:
    """Raise sqlite3.DatabaseError if a page is malformed or a row has an impossible value."""
    (result,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    if result != "ok":
        raise sqlite3.DatabaseError(result.splitlines()[-1])
    for table, condition in _ROW_CONDITIONS.items():
        if connection.execute(f"SELECT 1 FROM {table} WHERE ({condition}) IS NOT 1").fetchone():
            raise sqlite3.DatabaseError(f"invalid value in table {table}")
