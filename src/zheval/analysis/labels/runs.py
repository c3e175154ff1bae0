"""The review of a stored run."""

from zheval.analysis.labels.review import Review
from zheval.benchmarks.cases import slots
from zheval.benchmarks.judged import JudgedBenchmark
from zheval.benchmarks.registry import restore
from zheval.core.errors import InputError
from zheval.runner.people import by_people, take_labels
from zheval.runner.summary import summarise
from zheval.store import Run, Store


class RunReview(Review):
    """Its methods, like `Review`'s, never use the connection that the run was read through."""

    def __init__(self, run: Run, *, seed: int = 0) -> None:
        benchmark = restore(run.setup)
        if not isinstance(benchmark, JudgedBenchmark) or not benchmark.judged:
            raise InputError(
                f"the run {run.id}, of {run.setup.label}, has no replies that are graded",
                "Name a run that was made with --judge MODEL or --judge people.",
            )
        self.id, self.setup, self.benchmark = run.id, run.setup, benchmark
        self.by_people = by_people(run)
        self.slots = [
            slot
            for _, records in run.records.clusters()
            for slot in slots(benchmark, records, by_people=self.by_people)
        ]
        judged = {s.case.code: s.grade for s in self.slots if s.grade is not None}
        super().__init__(
            (slot.case for slot in self.slots),
            None if self.by_people else judged,
            seed=seed,
            balanced=benchmark.measures()[0].over is not None,
        )

    def rescore(self, store: Store) -> None:
        """After labels have changed, refresh each run of this benchmark that people grade.

        A run that a command is at work on is left to that command, which takes the labels itself.
        """
        for run in store.runs.all():
            related = by_people(run) and run.setup.kind == self.setup.kind
            if related and (lock := store.runs.try_lock(run)):
                try:
                    benchmark = restore(run.setup)
                    take_labels(store, run, benchmark)
                    store.runs.finish(run, summarise(run, benchmark))
                finally:
                    lock.release()
