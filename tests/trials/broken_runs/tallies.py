"""Makes many broken runs on one engine, and counts how they end."""

import itertools
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field

from tests.trials.broken_runs.flows import generate
from tests.trials.broken_runs.sites import Site
from tests.trials.broken_runs.trials import Trial


@dataclass(frozen=True)
class Plan:
    runs: int
    """How many broken runs to make on each engine."""
    runs_per_flow: int
    seed: str
    case: str | None
    """The one flow to run, if not all."""
    left_out: list

    def cases(self, engine):
        seeds = [self.case] if self.case else (f"{self.seed}.{number}" for number in itertools.count())
        return (generate(seed, engine, self.left_out) for seed in seeds)


@dataclass
class Tally:
    counts: Counter = field(default_factory=Counter)
    failures: list = field(default_factory=list)

    def report(self, case, outcome):
        """Print a run that went wrong or stopped, with its procedures and its log."""
        name = f"CASE={case.seed} on {case.engine}"
        if outcome.faults:
            self.failures.append(f"{name}: {'; '.join(outcome.faults)}")
            print(f"\n=== {self.failures[-1]}\n{case}{outcome.log}", flush=True)
        elif outcome.stop:
            print(f"\n=== {name} stopped: {outcome.stop}\n{case}{outcome.log}", flush=True)

    def add(self, case, outcome):
        self.report(case, outcome)
        if not outcome.is_broken:
            self.counts["runs that the breaks missed"] += 1
            return
        self.counts.update({"broken runs": 1, "resumes": outcome.resumes, "wrong runs": int(bool(outcome.faults))})
        self.counts.update(f"breaks: {each.act}, {each.moment}" for each in outcome.made)
        if outcome.stop:
            self.counts.update(["stopped", f"stopped on {case.engine}: {outcome.reason}"])
        elif outcome.advice and not outcome.faults:
            self.counts["refused for a temporary table, then completed as advised"] += 1


def tally(plan, engine, folder):
    counted = Tally()
    with closing(Site(engine, folder)) as site:
        for case in plan.cases(engine):
            trial = Trial(site, case)
            if (unbroken := trial.unbroken_run()).faults:
                counted.report(case, unbroken)
                assert len(counted.failures) < counted.counts["broken runs"] + 10, "the flows do not run"
                continue
            for number in range(plan.runs_per_flow):
                counted.add(case, trial.broken_run(number))
                broken, missed = counted.counts["broken runs"], counted.counts["runs that the breaks missed"]
                assert missed < broken + 10, "the breaks miss"
                if broken == plan.runs and not plan.case:
                    return counted
    return counted
