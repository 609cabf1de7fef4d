"""What a step that makes one sample of several is."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from pixfeed.plan.arrangement import Arrangement
from pixfeed.plan.primitives import Images
from pixfeed.steps.barriers.base import Barrier, Batch
from pixfeed.steps.base import Occasional
from pixfeed.support.phases import Phases

if TYPE_CHECKING:
    from pixfeed.steps.randomness import Rng


class Joining(Barrier, Occasional):
    """A step that puts a sample's image on one canvas with those of its *partners*, and joins their objects.

    The partners are drawn from the whole source, and go through all the steps before this one, with draws of their own.
    It only decides where the images lie, so the runner fuses it with the steps on both sides. It is a barrier only in a
    choice that is made for a whole batch, and its partners are then the next samples of that batch.
    """

    partners: ClassVar[int]  # for each sample that it applies to

    mixes_samples = True
    goes_anywhere = True

    @abstractmethod
    def arrange(self, rng: Rng, images: Images) -> Arrangement:
        """Decide for each of the samples that `rng` draws for. `images` has a row for each, and then its partners'."""

    def run(self, batch: Batch) -> Phases[None]:
        batch.fields = yield from batch.apply(self, np.arange(len(batch.samples)))
