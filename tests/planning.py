"""Plans without a loader, and steps run one at a time, to compare fused ones with."""

from dataclasses import dataclass

import numpy as np

import pixfeed as pf
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.locations import InArrays
from pixfeed.runner.drawing import Draws, draw, placed


@dataclass(frozen=True)
class Nothing(pf.Step):
    """Holds a step's place, so that the steps after it draw the same numbers."""

    def draw(self, rng, images):
        return []


def step_by_step(steps, image, seed):
    for number, step in enumerate(steps):
        image = pf.Pipeline([*[Nothing()] * number, step])(image, seed)
    return image


def plan_for(steps, height=300, width=400):
    images = Inputs(InArrays([np.zeros((height, width, 3), np.uint8)])).images
    return draw(placed(steps), images, Draws(0, 0, np.arange(1))).finish()
