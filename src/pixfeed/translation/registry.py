"""Which function translates which class of transform.

The translations for a library are in the module of its name beside this one, which is imported when one of the
library's classes first appears. Those for plain functions are in `functions`.
"""

import functools
import inspect
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from types import FunctionType
from typing import Any, TypeAlias

Translate: TypeAlias = Callable[..., Any]

_TRANSLATIONS: dict[type, Translate] = {}
_FAMILIES: set[type] = set()
_UNTRANSLATED: dict[type, Callable[[Any, str], Any]] = {}
_ONLY_DESCRIBE = ("__init__", "__repr__", "__str__", "extra_repr")  # overriding these changes no behaviour


def register(cls: type, translate: Translate) -> None:
    """Teach pixfeed a class of transform, so that its instances are fused as steps are.

    Subclasses inherit the translation, unless they override a method other than `__init__` and `__repr__`.

    Args:
        cls: The class.
        translate: It is called with an instance, and returns a step or a list of steps. Other transforms may stand
            among them. If it has a parameter `form`, that gets the form in which the instance would have had the
            image, such as "pil" or "tensor", or None if nothing shows it. Where it raises ValueError, the instance runs
            as it is.

    >>> class Mirror:
    ...     def __call__(self, image):
    ...         return image[:, ::-1]
    >>> pf.register(Mirror, lambda mirror: pf.RandomHorizontalFlip(1))
    >>> pf.Pipeline(Mirror()).steps
    (RandomHorizontalFlip(p=1.0),)
    """
    if not isinstance(cls, type) or not callable(translate):
        raise TypeError(f"register takes a class and a function of its instances, not {cls!r} and {translate!r}")
    _import_translations(cls)  # first, or they would later replace this one
    _TRANSLATIONS[cls] = translate


def register_family(cls: type, translate: Translate) -> None:
    """Register a translation for all subclasses, whatever they override. It must look for that itself."""
    register(cls, translate)
    _FAMILIES.add(cls)


def register_untranslated(cls: type, make_step: Callable[[Any, str], Any]) -> None:
    """Say that a library's transforms take an image and its targets as keywords, and how to run one as it is.

    `make_step` is given the transform, and the reason why it is not translated.
    """
    _UNTRANSLATED[cls] = make_step


def takes_keywords(kind: type) -> bool:
    """Tell whether a class of transform is called as Albumentations' are."""
    _import_translations(kind)
    return issubclass(kind, tuple(_UNTRANSLATED))


def untranslated(transform: Any, reason: str) -> Any:
    """Return the step that runs such a transform as it is."""
    return next(make for kind, make in _UNTRANSLATED.items() if isinstance(transform, kind))(transform, reason)


def is_registered(kind: type) -> bool:
    """Tell whether a class, or one that it derives from, has a translation."""
    return _registered_class(kind) is not None


def translated(transform: Any, form: str | None) -> Any:
    """Return what the translation of a transform gives. Raises ValueError, with the reason, if none applies."""
    registered = _registered_class(type(transform))
    if registered is None:
        raise ValueError("it has no translation")
    if registered not in _FAMILIES and (name := _overridden_method(transform, registered)):
        raise ValueError(f"it overrides {registered.__name__}.{name}")
    if has_hooks(transform):
        raise ValueError("it has hooks")
    translate = _TRANSLATIONS[registered]
    if "form" in inspect.signature(translate).parameters:
        return translate(transform, form=form)
    return translate(transform)


def has_hooks(transform: Any) -> bool:
    """Tell whether it is a module of torch's that calls other code before or after its own."""
    return bool(getattr(transform, "_forward_hooks", None) or getattr(transform, "_forward_pre_hooks", None))


def _registered_class(kind: type) -> type | None:
    _import_translations(kind)
    return next((base for base in kind.__mro__ if base in _TRANSLATIONS), None)


def _import_translations(kind: type) -> None:
    for base in kind.__mro__:
        _import_library("functions" if base is FunctionType else base.__module__.partition(".")[0])


@functools.cache
def _import_library(name: str) -> None:
    module = f"{__package__}.{name}"
    if name.isidentifier() and find_spec(module):
        import_module(module)


def _overridden_method(transform: Any, registered: type) -> str | None:
    """Return the name of a method of the registered class that a subclass, or the instance itself, has replaced."""
    kind = type(transform)
    names = [name for subclass in kind.__mro__ if subclass not in registered.__mro__ for name in vars(subclass)]
    for name in (*names, *getattr(transform, "__dict__", ())):
        original = getattr(registered, name, None)
        if inspect.isfunction(original) and name not in _ONLY_DESCRIBE:
            is_own = name in getattr(transform, "__dict__", ())
            if is_own or getattr(kind, name) is not original:
                return name
    return None
