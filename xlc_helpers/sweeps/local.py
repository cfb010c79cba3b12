"""Running jobs on this machine."""

import os
import queue
import shutil
import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed

from xlc_helpers.sweeps.jobs import Job
from xlc_helpers.sweeps.launch import Outcome, launch, thread_limit


def cores() -> int:
    """The cores that this process may use, which under a scheduler are not all of them."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def gpus() -> list[str]:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name.strip() for name in visible.split(",") if name.strip()]
    if shutil.which("nvidia-smi") is None:
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return answer.stdout.split() if answer.returncode == 0 else []


def slots(jobs: int, threads: int | None) -> list[dict[str, str]]:
    """The environment of each run that may go at once: its share of the cores, and its GPU."""
    # The share does not grow when few runs remain: exact repeats need the same thread count.
    threads = threads or max(1, cores() // jobs)
    devices = gpus()
    return [
        thread_limit(threads)
        | ({"CUDA_VISIBLE_DEVICES": devices[k % len(devices)]} if len(devices) > 1 else {})
        for k in range(min(jobs, max(1, cores() // threads)))
    ]


class Local:
    def __init__(self, jobs: int, threads: int | None) -> None:
        self.slots = slots(jobs, threads)
        each = self.slots[0]["OMP_NUM_THREADS"]
        self.description = f"{len(self.slots)} at a time, with {each} of {cores()} cores each"

    def run(self, jobs: list[Job], wait: bool, stop: threading.Event) -> Iterator[Outcome]:
        free: queue.SimpleQueue[dict[str, str]] = queue.SimpleQueue()
        for slot in self.slots:
            free.put(slot)
        abandoned = threading.Event()

        def work(job: Job) -> Outcome:
            slot = free.get()
            try:
                return launch(job, slot, wait, lambda: stop.is_set() or abandoned.is_set())
            finally:
                free.put(slot)

        with ThreadPoolExecutor(len(self.slots)) as pool:
            try:
                for future in as_completed([pool.submit(work, job) for job in jobs]):
                    yield future.result()
            finally:
                abandoned.set()

    def close(self) -> None:
        """Nothing is held between batches of jobs."""
