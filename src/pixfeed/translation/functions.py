"""Small plain functions as steps, such as `lambda x: x * 2 - 1`, where it can be proved what they do.

A function's code must first show that it sees nothing but its argument and constants. Then all that it can do is call
its argument's methods, and it will call the same ones every time. So it is called on a stand-in that records them: once
for each mode or number of channels, since those are all that a stand-in lets it know.
"""

import dis
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from pixfeed.steps.base import Step
from pixfeed.translation.forms import TENSOR_FORMS, Becomes, Guessed, may_be_pil
from pixfeed.translation.function_steps import PIL_MODES, ConvertMode, PickChannels
from pixfeed.translation.registry import register
from pixfeed.translation.stand_ins import NoSuchChannel, PilStandIn, Record, TensorStandIn, Unknown

_READS_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")
_CONSTANT_TYPES = (type(None), bool, int, float, str)
_MOST_CHANNELS = 256


def check_code(function: FunctionType) -> None:
    """Raise ValueError if the function could see or change anything but its argument, or hide a stand-in's error."""
    code = function.__code__
    outside = list(code.co_freevars)
    for instruction in dis.get_instructions(code):
        if instruction.opcode in dis.hasname:
            reads_public_attribute = instruction.opname in _READS_ATTRIBUTE and not instruction.argval.startswith("_")
            if not reads_public_attribute:
                outside.append(instruction.argval)
    if outside:
        raise ValueError(f"it is a function that uses {outside[0]}")
    if code.co_exceptiontable or any(isinstance(constant, CodeType) for constant in code.co_consts):
        raise ValueError("it is a function that catches errors or holds other functions")
    defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    if any(type(default) not in _CONSTANT_TYPES for default in defaults):
        raise ValueError("it is a function with a default that may change")


def _run(function: Callable[[Any], Any], stand_in: Unknown, record: Record) -> None:
    """Have the function fill the stand-in's record. Raises ValueError unless it returns the result of all of that."""
    try:
        result = function(stand_in)
    except NoSuchChannel:
        raise
    except AttributeError as error:
        raise ValueError(f"it is a function that uses {error.name}, which has no step") from None
    except Exception:
        raise ValueError("it is a function that does something that has no step") from None
    if result is not record.latest:
        raise ValueError("it is a function that returns something else than the changed image")


def steps_on_pil_image(function: Callable[[Any], Any]) -> list[Step]:
    """Return the steps for a function that sees nothing but its argument, when that is a PIL image."""
    routes = []
    for mode in PIL_MODES.values():
        record = Record()
        _run(function, PilStandIn(record, mode), record)
        routes.append(tuple(record.modes))
    return [ConvertMode(tuple(routes))] if any(routes) else []


def _channel_counts(picks: tuple[int, ...], channels: int) -> tuple[int, ...] | None:
    """Return the counts of the `Channels` that make these picks of an image's channels.

    None stands for repeating several channels, which is a function that was meant for grey images.
    """
    kept = max(picks, default=0) + 1
    in_order = tuple(range(kept))
    dropping = (kept,) if kept < channels else ()
    if picks == in_order:
        return dropping
    if picks == in_order[::-1] or (kept == 1 and picks):
        return *dropping, len(picks)
    if picks and picks == in_order * (len(picks) // kept):
        return None
    raise ValueError("it is a function that picks channels in a way that has no step")


def _steps_on_tensor(function: Callable[[Any], Any]) -> list[Step]:
    """Arithmetic treats all channels alike, so it can follow the picking of channels wherever it was done."""
    arithmetic = None
    counts: list[tuple[int, ...] | None] = []
    for channels in range(1, _MOST_CHANNELS + 1):
        record = Record(channels)
        try:
            _run(function, TensorStandIn(record), record)
        except NoSuchChannel:
            counts.append(None)
            continue
        if not record.depends_on_channels:
            return list(record.arithmetic)
        if arithmetic is not None and repr(arithmetic) != repr(record.arithmetic):  # in which 2 and 2.0 differ
            raise ValueError("it is a function whose arithmetic depends on the number of channels")
        arithmetic = record.arithmetic
        counts.append(_channel_counts(record.channels, channels))
    return [PickChannels(tuple(counts)), *(arithmetic or ())]


def _translate(function: FunctionType, form: str | None) -> list[Any]:
    check_code(function)
    if form in TENSOR_FORMS:
        try:
            steps = _steps_on_tensor(function)
            return [*steps, Becomes("tensor")] if steps else []
        except ValueError:
            if not isinstance(form, Guessed):  # or the function knows better than the guess
                raise
    if may_be_pil(form):
        steps = steps_on_pil_image(function)
        return [Becomes("pil"), *steps] if steps else []
    record = Record()
    record.latest = Unknown()
    _run(function, record.latest, record)  # an array may only be passed on
    return []


register(FunctionType, _translate)
