"""The life of a worker process: it makes the calls that it is sent, and sends back what comes of them."""

import os
import pickle
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing import current_process, parent_process
from typing import Any, NamedTuple

from pixfeed.system.processes import unshare_read_positions
from pixfeed.workers.calls import Outcome, make
from pixfeed.workers.messages import receive, send

NAME = "pixfeed-worker"
_WATCH_SECONDS = 0.5


class Signs(NamedTuple):
    """Numbers that a worker and its parent share."""

    current_call: Any  # so that the parent can name the sample if the worker dies
    is_stopped: Any


class WorkerTraceback(Exception):
    """Shows where in a worker process an error was raised."""


class Failed(NamedTuple):
    """An error on its way to the parent, with its traceback as text."""

    error: BaseException
    traceback: str

    def restored(self) -> BaseException:
        self.error.__cause__ = WorkerTraceback(f"\n{self.traceback}")
        return self.error


def serve(
    connection: socket.socket,
    functions: Mapping[int, Callable[[Any], Any]],
    signs: Signs,
    prepare: Callable[[], None] | None,
) -> None:
    """Answer requests until told to stop. A request names its `functions` by their keys, since few can be pickled."""
    _settle_in()

    def before_each(number: int) -> None:
        if signs.is_stopped.value:
            raise SystemExit
        signs.current_call.value = number

    failure = None
    try:
        if prepare:
            prepare()
    except Exception as error:
        failure = Outcome([], {0: error})

    with suppress(EOFError, ConnectionError):
        while True:
            request = receive(connection)
            calls = request._replace(function=functions[request.function], combine=functions.get(request.combine))
            _answer(connection, failure or make(calls, before_each))
            del request, calls  # an idle worker must not keep a batch's memory


def is_worker() -> bool:
    """Tell whether this process is one of pixfeed's workers."""
    return current_process().name.startswith(NAME)


def _settle_in() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends it to all; the parent will stop its workers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # the script's own handler may save a checkpoint
    unshare_read_positions()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()


def _end_with_parent(parent_id: int) -> None:
    """End this process once its parent has, even if that was killed and this one is stuck in a call."""
    parent = parent_process()
    while parent and parent.is_alive() and os.getppid() == parent_id:
        time.sleep(_WATCH_SECONDS)
    os._exit(1)


def _answer(connection: socket.socket, outcome: Outcome) -> None:
    try:
        send(connection, (outcome.results, {number: _failed(error) for number, error in outcome.errors.items()}))
    except ConnectionError:
        raise
    except Exception as error:  # a result cannot be pickled, and nothing has been sent
        error.add_note("What a worker process gives must be picklable.")
        send(connection, ([], {0: _failed(error)}))


def _failed(error: BaseException) -> Failed:
    text = "".join(traceback.format_exception(error))
    try:
        return Failed(pickle.loads(pickle.dumps(error)), text)
    except Exception:  # its class takes other arguments than it keeps
        return Failed(RuntimeError(f"{type(error).__name__}: {error}"), text)
