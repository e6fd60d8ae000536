"""The one loop of every rule and engine: make shadows, fit a forest, explain it, decide."""

import numpy as np

from quantsel.progress import step
from quantsel.selection.device_tally import DeviceTally
from quantsel.selection.engines.choice import Choice, array_library, build_engine
from quantsel.selection.rules.base import DecisionRule, Job
from quantsel.selection.tally import Reading, Tally


def run_trials(rule: DecisionRule, choice: Choice) -> Tally:
    """Run the rule's jobs on the pool. Threads change how soon the answer comes, never what it is,
    because each job has its own seed and readings are recorded in the order planned."""
    problem, target = rule.problem, rule.target
    engine = build_engine(choice, problem.table, target, rule.spec, rule.settings, problem.pool)
    rule.freedom = engine.freedom
    if choice.device == "cuda":
        tally: Tally = DeviceTally(target, rule.blocks, rule.width, array_library("cuda"))
    else:
        tally = Tally(target, rule.blocks, rule.width)

    def run(job: Job) -> Reading:
        rng = np.random.default_rng([problem.seed, job.trial, job.fold, 1])
        train, test = rule.views(job, rng)
        return tally.read(engine.fit(train, rng), test)

    with step("Screening features", rule.most_jobs) as advance:
        for batch in rule.batches():
            for job, reading in zip(batch, problem.pool.map(run, batch), strict=True):
                tally.add(reading)
                rule.record(job, reading)
                advance()
    return tally
