"""Several differently made images of each sample."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any

from pixfeed.plan.primitives import Images, Primitive
from pixfeed.steps.base import Step
from pixfeed.steps.listing import flattened

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng


@dataclass(frozen=True, init=False)
class Views(Step):
    """One view of the image for each list of steps, from a single decode and with independent draws.

    The image and its targets become lists, with an item for each view. Steps before it are shared, and steps after it
    apply to every view.

    Args:
        views: A list of steps for each view.

    >>> views = pf.Pipeline(pf.Views([pf.RandomCrop(20)], [pf.Resize(8)]))(np.zeros((32, 32, 3), np.uint8))
    >>> [view.shape for view in views]
    [(20, 20, 3), (8, 8, 3)]
    """

    views: tuple[tuple[Step, ...], ...]

    multiplies = True
    reshapes = True

    def __init__(self, *views: Any) -> None:
        if not views:
            raise ValueError("Views needs a list of steps for each view, and has none")
        self._set(views=tuple(flattened(steps, f"views[{number}]") for number, steps in enumerate(views)))
        for step in self.inner:
            if isinstance(step, Step) and step.makes:
                raise ValueError(f"{type(step).__name__} must come after Views, so that every view has its maps")

    @property
    def inner(self) -> tuple[Step, ...]:
        return tuple(step for steps in self.views for step in steps)

    @property
    def view_steps(self) -> tuple[tuple[Step, ...], ...]:
        return self.views

    def with_inner(self, convert: Callable[[Sequence[Any]], tuple[Step, ...]]) -> Step:
        return Views(*map(convert, self.views))

    def __str__(self) -> str:
        """Views that are alike are shown once, with their count."""
        texts = [f"[{', '.join(map(str, view))}]" for view in self.views]
        runs = [(len(list(run)), text) for text, run in groupby(texts)]
        return f"Views({', '.join(text if count == 1 else f'{count} x {text}' for count, text in runs)})"

    def draw(self, rng: Rng, images: Images) -> list[Primitive]:
        return []
