"""The rhythm classes and their coarse groups."""

GROUP_OF = {
    "regular": "normal",
    "bradycardia": "abnormal",
    "tachycardia": "abnormal",
    "af": "abnormal",
    "ventricular": "critical",
    "asystole": "critical",
}
RHYTHMS = tuple(GROUP_OF)
GROUPS = tuple(dict.fromkeys(GROUP_OF.values()))
REGULAR, BRADYCARDIA, TACHYCARDIA, AF, VENTRICULAR, ASYSTOLE = range(len(RHYTHMS))
# One row per group and one column per rhythm: 1.0 if the rhythm belongs to the group.
GROUP_MEMBERSHIP = tuple(
    tuple(float(GROUP_OF[name] == group) for name in RHYTHMS) for group in GROUPS
)

BRADYCARDIA_BPM = 60
TACHYCARDIA_BPM = 100
