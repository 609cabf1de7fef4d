"""Register translations that apply only to the versions of a class that they were written for."""

import inspect
from collections.abc import Callable, Collection
from functools import partial
from types import ModuleType
from typing import Any, TypeAlias

from pixfeed.translation.registry import register

TranslateInForm: TypeAlias = Callable[[Any, str | None], list[Any]]


def _refuse_unknown_arguments(transform: Any, theirs: type, known: Collection[str]) -> None:
    """Raise ValueError for an argument that a later version has added. It is harmless only at its default."""
    for name, parameter in inspect.signature(theirs).parameters.items():
        is_named = parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if is_named and name not in known and getattr(transform, name, parameter.empty) != parameter.default:
            raise ValueError(f"pixfeed does not know its argument {name}")


def translates(module: ModuleType, name: str, arguments: str = "") -> Callable[[TranslateInForm], TranslateInForm]:
    """Make a decorator that registers a function for the class of this name, if the module's version has one.

    `arguments` has the names of the class's arguments that the function accounts for, with spaces between them.
    """

    def decorate(translate: TranslateInForm) -> TranslateInForm:
        if theirs := getattr(module, name, None):
            register(theirs, partial(_checked, theirs, arguments.split(), translate))
        return translate

    return decorate


def _checked(theirs: type, known: list[str], translate: TranslateInForm, transform: Any, form: str | None) -> list[Any]:
    _refuse_unknown_arguments(transform, theirs, known)
    try:
        return translate(transform, form)
    except AttributeError as error:
        raise ValueError(f"pixfeed does not know this version of it ({error})") from None
