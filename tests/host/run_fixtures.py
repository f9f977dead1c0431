"""Builds and edits the run files that the export, report and viewer tests read."""

import sqlite3
from contextlib import closing

import pirlink
from pirlink.models.channel import ChannelModel, ChannelState, Outage

# HTML, math text, template syntax, a control character and a CJK character.
MARKUP = "<script>alert(1)</script><img src=//x> $\\frac$ {{7*7}} \x01心"


def execute_sql(run_path, statement, parameters=()):
    """Execute and commit one statement on the run file, and return its rows."""
    with closing(sqlite3.connect(run_path)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def record_markup_run(path):
    """Record 12 windows with MARKUP in the text fields. 4 and 5 are lost; 8 has a lead-off."""
    channel = ChannelModel(0.0, 1.0, ChannelState(erasure=0.0), outages=(Outage(36, 16),))
    settings = pirlink.Settings(policy="fixed-rate", channel=channel, windows=12, note=MARKUP)
    pirlink.run(settings, path)
    with pirlink.Run(path) as run:
        run.add_marker(MARKUP, 70)
    execute_sql(
        path,
        "UPDATE meta SET value = json_set(value, '$.name', ?, '$.unit', '<b>V') WHERE key = 'ecg'",
        [MARKUP],
    )
    execute_sql(path, "UPDATE meta SET value = json_quote('/home/me/<b>x') WHERE key = 'source'")
    execute_sql(
        path, "UPDATE windows SET state_ecg = 'lead_off', plan = ? WHERE window = 8", [MARKUP]
    )
    return path
