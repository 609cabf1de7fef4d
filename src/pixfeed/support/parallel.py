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

_TASKS_PER_CORE = 2


def checked_engine(engine: str) -> str:
    return str(one_of("engine", engine, ("threads", "ray")))


def each(
    engine: str, threads: int, function: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item]
) -> Iterator[Result]:
    """The results in order. A task may be run twice, if its worker dies."""
    if engine == "threads":
        pool = ThreadPool(min(threads, len(items)), "pixfeed-task")
        try:
            futures = deque(pool.submit(partial(function, shared, item)) for item in items)
            while futures:
                yield awaited(futures.popleft())
        finally:
            pool.close()
        return
    ray = extra("ray", "ray", 'engine="ray"')
    if not ray.is_initialized():  # left to itself, Ray would start a cluster that listens on the network
        raise RuntimeError('engine="ray" needs a cluster: call ray.init() first, or give the command --ray-address')
    task, stored = ray.remote(function), ray.put(shared)
    # Only a few tasks are out at once, and none is cancelled: Ray aborts the driver if a cancelled task has just ended.
    pending, waiting = deque[Any](), iter(items)
    try:
        for _ in items:
            room = _TASKS_PER_CORE * max(int(ray.cluster_resources().get("CPU", 0)), 1) - len(pending)
            pending.extend(task.remote(stored, item) for item in islice(waiting, max(room, 0)))
            yield ray.get(pending.popleft())
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
