"""What holds while a data set is opened: its `storage_options`, and what has been learnt of its remote files."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from pixfeed.sources.remote.mounts import StorageOptions, path_for
from pixfeed.support.parallel import map_tasks

if TYPE_CHECKING:
    from pixfeed.sources.remote.tree import RemoteTree

Arguments = ParamSpec("Arguments")
Item = TypeVar("Item")
Result = TypeVar("Result")

_FILES_AT_ONCE = 16


@dataclass
class _Opening:
    options: StorageOptions
    tree: "RemoteTree | None" = None


_opening: ContextVar[_Opening | None] = ContextVar("remote_opening", default=None)


def takes_urls(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate what opens a data set. Inside it, `expanded` turns URLs into paths, with its `storage_options`.

    It is enough to decorate the outermost call; those within it share its options and its tree.
    """

    @wraps(function)
    def opening(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        options: Any = keywords.get("storage_options")
        if options is not None and not isinstance(options, Mapping):
            raise TypeError(f"storage_options must be a dict, not a {type(options).__name__}")
        if options is None and _opening.get():
            return function(*arguments, **keywords)

        state = _Opening(options)
        token = _opening.set(state)
        try:
            result = function(*arguments, **keywords)
        except Exception as error:
            if (failure := _real_cause(state.tree, error)) is None:
                raise
        else:
            if (failure := state.tree.failure if state.tree else None) is None:
                return result
        finally:
            _opening.reset(token)
        raise failure

    return opening


def _real_cause(tree: "RemoteTree | None", error: Exception) -> Exception | None:
    """The store's error that lies behind a source's, if there is one."""
    if tree is None:
        return None
    is_locked_out = isinstance(error, PermissionError) or (isinstance(error, OSError) and not tree.has_found)
    return tree.failure or (tree.refusal if is_locked_out else None)


def expanded(path: str | os.PathLike[str]) -> str:
    """As `path_for`, with the options of the data set that is being opened."""
    return path_for(path, given_options())


def given_options() -> Mapping[str, Any]:
    """The `storage_options` of the data set that is being opened."""
    state = _opening.get()
    return (state and state.options) or {}


def remote_tree() -> "RemoteTree":
    """The tree of the data set that is being opened. At any other time, a new and empty one."""
    from pixfeed.sources.remote.tree import RemoteTree  # not at the top: it loads asyncio

    state = _opening.get()
    if state is None:
        return RemoteTree()
    state.tree = state.tree or RemoteTree()
    return state.tree


def noting_failure() -> AbstractContextManager[None]:
    """A StorageError in this context fails the opening that is under way, even if something catches it."""
    return remote_tree().noting_failure() if _opening.get() else nullcontext()


def many_at_once(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """The results, in order, of a function that mostly waits for a store. Its threads have the caller's context."""
    context = copy_context()
    return map_tasks("threads", _FILES_AT_ONCE, lambda _, item: context.copy().run(function, item), None, items)
