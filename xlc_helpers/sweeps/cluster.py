"""Running jobs on the workers of a dask.distributed scheduler."""

import os
import platform
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from xlc_helpers._files import data_home
from xlc_helpers.sweeps.jobs import Job
from xlc_helpers.sweeps.launch import Outcome, launch, thread_limit

_PATIENCE = 30  # Seconds.


class Cluster:
    def __init__(self, address: str, threads: int | None, out: Path, notebook: Path) -> None:
        try:
            from distributed import Client
        except ImportError as error:
            raise ValueError(
                "--scheduler needs dask.distributed. Install it with: pip install distributed"
            ) from error
        try:
            self.client = Client(address, set_as_default=False)
        except OSError as error:
            raise ValueError(f"No dask scheduler answers at {address}.") from error
        # dask runs a job on each of a worker's threads, so each job gets one core.
        self.environment = thread_limit(threads or 1) | {"XLC_DATA": str(data_home().absolute())}
        if "PYTHONPATH" in os.environ:
            self.environment["PYTHONPATH"] = os.environ["PYTHONPATH"]
        # A new file: a worker with a folder of the same name, but on its own disk, will not see it.
        self.probe = tempfile.NamedTemporaryFile(prefix=".probe-", dir=out)  # noqa: SIM115
        self.needs = _versions(), [self.probe.name, str(notebook), str(Path.cwd())]
        self.description = f"on {address}, which has {len(self.client.nthreads())} workers so far"
        for worker, problem in self.client.run(_mismatch, *self.needs, on_error="return").items():
            if problem:
                self.close()
                raise ValueError(f"The worker at {worker} cannot run this sweep: {problem}")

    def run(self, jobs: list[Job], wait: bool, stop: threading.Event) -> Iterator[Outcome]:
        from distributed import as_completed

        futures = self.client.map(
            _on_worker, jobs, pure=False, environment=self.environment, wait=wait, needs=self.needs
        )
        pending, arrivals = (
            dict(zip(futures, jobs, strict=True)),
            as_completed(futures, self.client.loop),
        )
        try:
            while pending and not stop.wait(0.1):
                for future in arrivals.next_batch(block=False):
                    job = pending.pop(future)
                    try:
                        yield future.result()
                    except Exception as error:  # Such as a job that killed several workers.
                        yield Outcome(job, "failed", f"{type(error).__name__}: {error}")
        finally:
            if pending:
                self._cancel(list(pending))

    def close(self) -> None:
        self.probe.close()
        self.client.close()

    def _cancel(self, futures: list[Any]) -> None:
        """Return only once the workers have stopped these jobs' kernels."""
        keys, deadline = {future.key for future in futures}, time.monotonic() + _PATIENCE
        with suppress(
            OSError, RuntimeError
        ):  # Workers stop by themselves if the scheduler is gone.
            self.client.cancel(futures)
            while time.monotonic() < deadline:
                running = self.client.run(_running, on_error="ignore").values()
                if not any(keys.intersection(each) for each in running):
                    return
                time.sleep(0.1)


def _versions() -> dict[str, str]:
    python = ".".join(platform.python_version_tuple()[:2])
    return {"python": python} | {name: version(name) for name in ("xlc", "torch", "numpy")}


def _mismatch(versions: dict[str, str], paths: list[str]) -> str | None:
    for name, found in _versions().items():
        if found != versions[name]:
            return f"it has {name} {found}, not {versions[name]}. Use the same environment."
    for path in paths:
        if not os.path.exists(path):
            return f"it cannot see {path}. Work in a folder that every machine shares."
    return None


def _running(dask_worker: Any) -> list[Any]:
    return list(dask_worker.active_threads.values())


def _on_worker(job: Job, environment: dict[str, str], wait: bool, needs: Any) -> Outcome:
    from distributed import get_worker

    # A batch queue adds workers after the first check.
    if problem := _mismatch(*needs):
        return Outcome(job, "failed", f"The worker cannot run this sweep: {problem}")
    worker = get_worker()
    key = worker.get_current_task()

    def stopped() -> bool:
        # dask cannot interrupt a task, but marks it when its client cancels it or dies.
        task = worker.state.tasks.get(key)
        return task is None or task.state == "cancelled" or worker.status.name.startswith("clos")

    return launch(job, environment, wait, stopped)
