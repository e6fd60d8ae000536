"""Independent jobs, run here or on a Dask cluster, and kept so that a killed run resumes."""

from quantsel.jobs.pool import Executor, executor
from quantsel.jobs.store import kept_results

__all__ = ["Executor", "executor", "kept_results"]
