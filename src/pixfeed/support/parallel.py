"""Run independent tasks on threads, or on a Ray cluster, which does the scheduling and the retrying."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from pixfeed.errors import extra
from pixfeed.support.arguments import one_of
from pixfeed.support.threads import ThreadPool, awaited

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

_TASKS_PER_CORE = 2  # how many are sent to a Ray cluster at once


def checked_engine(engine: str) -> str:
    """Check the argument `engine`, which says where tasks run."""
    return str(one_of("engine", engine, ("threads", "ray")))


def map_tasks(
    engine: str, threads: int, function: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item]
) -> Iterator[Result]:
    """Yield `function(shared, item)` for each item, in order.

    On Ray, `shared` is sent to the cluster only once, and a task may be run twice if its worker dies.
    """
    if engine == "threads":
        return _each_on_threads(threads, function, shared, items)
    return _each_on_ray(function, shared, items)


def _each_on_threads(
    threads: int, function: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item]
) -> Iterator[Result]:
    pool = ThreadPool(min(threads, len(items)), "pixfeed-task")
    try:
        futures = deque(pool.submit(partial(function, shared, item)) for item in items)
        while futures:
            yield awaited(futures.popleft())  # a future is let go of here, and its result with it
    finally:
        pool.close()


def _each_on_ray(function: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item]) -> Iterator[Result]:
    ray = extra("ray", "ray", 'engine="ray"')
    if not ray.is_initialized():  # left to itself, Ray would start a cluster that listens on the network
        raise RuntimeError('engine="ray" needs a cluster: call ray.init() first, or give the command --ray-address')
    task = ray.remote(function)
    shared_reference = ray.put(shared)

    # Only a few tasks are out at once, and none is cancelled: Ray aborts the driver if a cancelled task has just ended.
    sent: deque[Any] = deque()
    unsent = iter(items)
    try:
        for _ in items:
            cores = max(int(ray.cluster_resources().get("CPU", 0)), 1)  # a cluster may grow or shrink
            free_places = max(_TASKS_PER_CORE * cores - len(sent), 0)
            for item in islice(unsent, free_places):
                sent.append(task.remote(shared_reference, item))
            yield ray.get(sent.popleft())
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
