"""Have a data set's code run steps where it calls one of Albumentations' transforms.

They answer with real arrays, so the code may do anything with those. Their draws go by the sample, which those of
Albumentations' own generators do not: forked workers would all repeat them. Where that code calls OpenCV's `imread`,
pixfeed's decoders answer.
"""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pixfeed.sources.datasets.array_readers import DECODING_AT_ONCE, reader_stand_in
from pixfeed.sources.datasets.imread import load_decoders
from pixfeed.sources.datasets.replacing import Replacer
from pixfeed.steps.barriers.base import barriers_in
from pixfeed.support.fork_safety import cached_property
from pixfeed.support.global_generators import sample_seed
from pixfeed.support.seeding import fresh_seed
from pixfeed.translation.registry import takes_keywords
from pixfeed.translation.translate import checked_steps

if TYPE_CHECKING:
    from pixfeed.pipeline.compose_call import ComposeCall


class Composes:
    """Makes the stand-ins for one data set's transforms.

    Once its code has reached into any of them, they may have changed. From then on they are called as they are.
    """

    def __init__(self) -> None:
        self.stand_ins: list[FusedCompose] = []
        self.are_touched = False
        self.has_reader = False

    def stand_in(self, value: Any) -> Any:
        """Return what is to be called in place of a value, if that is such a transform, or OpenCV."""
        if reader := reader_stand_in(value, DECODING_AT_ONCE):
            self.has_reader = True
            return reader
        if not takes_keywords(type(value)):
            return None
        self.stand_ins.append(FusedCompose(value, self))
        return self.stand_ins[-1]


class FusedCompose:
    """Stands for one transform."""

    def __init__(self, transform: Any, composes: Composes) -> None:
        vars(self).update(_transform=transform, _composes=composes, _seeded_for=None)

    @cached_property
    def _call(self) -> "ComposeCall":
        from pixfeed.pipeline.compose_call import compose_call_for  # not at the top: it imports Albumentations

        call = compose_call_for([self._transform])
        assert call is not None
        return call

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if arguments or self._composes.are_touched:
            return self._seeded()(*arguments, **keywords)
        return self._call.for_sample(keywords)

    def _seeded(self) -> Any:
        """Return the transform itself. It is seeded once for each sample, so that the code may seed it afterwards."""
        from pixfeed.translation.albumentations.as_it_is import seed_generators

        if sample_seed.value is None or sample_seed.value != self._seeded_for:
            vars(self)["_seeded_for"] = sample_seed.value
            seed_generators(self._transform, fresh_seed())
        return self._transform

    def _touched(self) -> Any:
        self._composes.are_touched = True
        return self._seeded()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._transform)

    def __bool__(self) -> bool:
        return bool(self._transform)

    def __len__(self) -> int:
        return len(self._transform)

    def __iter__(self) -> Iterator[Any]:
        yield from self._touched()

    def __getitem__(self, number: Any) -> Any:
        return self._touched()[number]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._touched(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._touched(), name, value)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._touched().__reduce_ex__(protocol)


class WithFusedComposes:
    """Gives the twin of a data set that has such stand-ins, or else the data set itself."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._has_kernels = False
        self.refresh()

    def __reduce__(self) -> tuple[Any, ...]:
        return WithFusedComposes, (self._dataset,)

    def refresh(self) -> None:
        """Take up changes to the data set's transforms."""
        composes = Composes()
        twin = (
            Replacer(lambda value, _: composes.stand_in(value)).twin(self._dataset)
            if "albumentations" in sys.modules
            else None
        )
        self.twin: Any = twin if composes.stand_ins else self._dataset
        self._stand_ins = composes.stand_ins
        if composes.stand_ins and composes.has_reader:
            load_decoders()
        for stand_in in [] if self._has_kernels else composes.stand_ins:
            stand_in._call.load_kernels()
            self._has_kernels = True

    def notes(self) -> list[str]:
        """Return what `explain` says about them, which is nothing if there are none."""
        steps = [step for one in self._stand_ins for step in checked_steps(one._transform, "array")]
        reasons = dict.fromkeys(note for barrier in barriers_in(steps) for note in barrier.notes)
        fused = ["steps    run where it calls Albumentations; a Loader would also fuse the decoding"]
        return [*fused, *(f"note     {reason}" for reason in reasons)] if self._stand_ins else []
