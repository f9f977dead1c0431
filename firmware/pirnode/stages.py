"""Processing stages. A Node passes one to its `mark_stage` callback when that stage starts."""

IDLE = 0
ASSESS = 1
DECIDE = 2
COMPRESS = 3
SEAL = 4
ENCODE = 5
SEND = 6
