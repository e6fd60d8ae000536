"""The one loop of every rule and engine: make shadows, fit a forest, explain it, decide."""

import numpy as np

from quantsel.progress import step
from quantsel.selection.engines.base import Engine
from quantsel.selection.rules.base import Job, Rule
from quantsel.selection.tally import Reading, Tally


def run_trials(rule: Rule, engine: Engine, tally: Tally) -> None:
    """Run the rule's jobs on the pool. Threads change how soon the answer comes, never what it is,
    because each job has its own seed and readings are recorded in the order planned."""

    def run(job: Job) -> Reading:
        rng = np.random.default_rng([rule.problem.seed, job.trial, job.fold, 1])
        train, test = rule.views(job, rng)
        return tally.read(engine.fit(train, rng), test)

    with step("Screening features", rule.most_jobs) as advance:
        for batch in rule.batches():
            for job, reading in zip(batch, rule.problem.pool.map(run, batch), strict=True):
                tally.add(reading)
                rule.record(job, reading)
                advance()
