"""Adds 30 % spare symbols after any loss, and sends only the vitals if the PIV is below 0.1."""

from pirnode.policies.base import Deliver, Policy, Situation

LEAN = Deliver("lean")
PADDED = Deliver("padded", spare=30)
VITALS = Deliver("vitals", waveform=False)


class UserPolicy(Policy):
    def choose(self, situation: Situation) -> Deliver:
        if situation.worth < 10:
            return VITALS
        return PADDED if situation.forecast.loss else LEAN
