"""Running tasks in this process, on local Dask workers, or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any, Protocol, TypeVar

from neuralrft.errors import InputError

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")
Item = TypeVar("Item", covariant=True)


class Tasks(Protocol[Item]):
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Item]: ...


def run_tasks(
    work: Callable[[Shared, Task], Result],
    shared: Shared,
    tasks: Tasks[Task],
    *,
    workers: int = 1,
    scheduler: str | None = None,
    progress: str | None = None,
) -> Iterator[Result]:
    """Yield ``work(shared, task)`` for each task, in order, holding few results at a time.

    `shared` goes to each worker once. `progress` labels a bar that shows on a terminal.
    """
    if workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}")
    with ExitStack() as stack:
        results: Iterable[Result] = (work(shared, task) for task in tasks)
        if scheduler or min(workers, len(tasks)) > 1:
            client = stack.enter_context(_client(min(workers, len(tasks)), scheduler))
            results = _distributed(client, work, shared, tasks)
        if progress:
            from rich.console import Console
            from rich.progress import Progress

            console = Console(stderr=True)
            bar = Progress(console=console, transient=True, disable=not console.is_terminal)
            results = stack.enter_context(bar).track(results, len(tasks), description=progress)
        yield from results


@contextmanager
def _client(workers: int, scheduler: str | None) -> Iterator[Any]:
    from distributed import Client

    if scheduler:
        try:
            client = Client(scheduler, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
    else:
        client = Client(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            set_as_default=False,
        )
    with client:
        yield client


def _distributed(
    client: Any, work: Callable[[Shared, Task], Result], shared: Shared, tasks: Tasks[Task]
) -> Iterator[Result]:
    import cloudpickle

    # A task rather than scattered data, so that the scheduler can restore it to a new worker.
    remote = client.submit(cloudpickle.loads, cloudpickle.dumps(shared), pure=False)
    futures = (client.submit(work, remote, task, pure=False) for task in tasks)
    window = list(islice(futures, 4 * max(sum(client.nthreads().values()), 2)))
    while window:
        result = window.pop(0).result()
        window.extend(islice(futures, 1))
        yield result
