"""Decide which form of an image is worth keeping.

No step is asked whether it draws. The cache sees what the plans ask of each image, and keeps what they ask for again.
A form's key has all the parameters of its resize, so a wrong guess costs only time and room.
"""

from typing import Annotated

import numpy as np

from pixfeed.decoders.records import NO_DECODER, Input
from pixfeed.decoders.registry import DECODERS
from pixfeed.loader.caches.forms import (
    FORMS,
    NO_FORM,
    NOTHING_NEW,
    USED_OF_IMAGE,
    USED_OF_RESIZE,
    WHAT_PAYS,
    WHOLE_IMAGE,
    WHOLE_IMAGES,
    WHOLE_RESIZE,
    Demand,
    Policy,
    is_resized,
    recipe_of,
    widen,
)
from pixfeed.loader.caches.keys import is_only_on_disk
from pixfeed.native.compiler import brief_routine, helper
from pixfeed.native.memory import Floats, Ints, Pointer, Struct
from pixfeed.native.picture import Region
from pixfeed.system.stores.store import grade_of

SIGHTED_FORMS = WHOLE_IMAGE  # all before it; that one serves whatever is asked

# `choose` returns these bits.
SOME_ARE_NOT_RECALLED = 1  # among the files that are sought
IS_SLOW_TO_STAMP = 2

_SLOW_TO_STAMP = 2_000_000  # nanoseconds for a chunk, for which other threads may have the GIL
_USUAL_SHARE = 0.75  # a form that is asked for again less often than this was matched by chance
_SIGHTINGS_AVERAGED = 64

# By the decoder's number.
_NANOSECONDS_PER_PIXEL = np.array([0.0, *(decoder.nanoseconds_per_pixel for decoder in DECODERS)])
_NANOSECONDS_PER_USED_PIXEL = np.array([0.5, *(decoder.nanoseconds_per_used_pixel for decoder in DECODERS)])
_IS_ON_GPU = np.array([False, *(decoder.is_on_gpu for decoder in DECODERS)])
_IS_PIXELS_ALREADY = np.array([True, *(decoder.name == "npy" for decoder in DECODERS)])
_NANOSECONDS_IN_PILLOW = 15.0  # for each pixel of a file that a native decoder leaves to it
_NANOSECONDS_TO_RESIZE = 0.9  # for each pixel that goes in or comes out


class Sighting(Struct):
    """What was last asked of an input."""

    recipes: Annotated[Pointer[np.int32], SIGHTED_FORMS]  # a hash of each form, or 0
    in_pass: np.int32


class History(Struct):
    """What has been asked of each input so far."""

    sightings: Pointer[Sighting]  # by an input's number
    numbers: int  # for how many there is room
    trials: Annotated[Ints, FORMS]
    shares: Annotated[Floats, FORMS]  # how often each form has been the same as the time before, on average


@brief_routine
def note(demands: Pointer[Demand], numbers: Ints, count: int, in_pass: int, history: History) -> int:
    """Compare what is asked of these inputs with the time before, and mark the forms that are likely to recur.

    A batch that is made twice, after a look or a bad sample, has the same draws. So only another pass is a trial.
    """
    for form in range(SIGHTED_FORMS):
        for row in range(count):
            recipe = recipe_of(demands[row], form) >> 33
            last = 0
            is_trial = False
            if 0 <= numbers[row] < history.numbers:
                sighting = history.sightings[numbers[row]]
                last = sighting.recipes[form]
                is_trial = sighting.in_pass != in_pass
                sighting.recipes[form] = recipe
                if form == SIGHTED_FORMS - 1:
                    sighting.in_pass = in_pass
            if recipe and last and is_trial:
                history.trials[form] = min(history.trials[form] + 1, _SIGHTINGS_AVERAGED)
                history.shares[form] += ((last == recipe) - history.shares[form]) / history.trials[form]
            if recipe and (last == recipe or not last):  # one that has not been sighted goes by the others
                demands[row].recurring |= 1 << form
        if history.shares[form] < _USUAL_SHARE:
            for row in range(count):
                demands[row].recurring &= ~(1 << form)
    return 0


@helper
def _area(window: Region) -> int:
    return (window.bottom - window.top) * (window.right - window.left)


@helper
def _nanoseconds_per_pixel(image: Input) -> float:
    """What each pixel of a file costs, whichever window is wanted. It is 0 where a window can be decoded alone."""
    return _NANOSECONDS_IN_PILLOW if image.header.is_only_checked else _NANOSECONDS_PER_PIXEL[image.recognition.decoder]


@helper
def _candidates(policy: Policy, image: Input, recurring: int) -> int:
    """A bit for each form that may be kept."""
    decoder = image.recognition.decoder
    forms = 0
    if policy.keeps == WHOLE_IMAGES:
        forms = 1 << WHOLE_IMAGE
    elif policy.keeps == WHAT_PAYS and not _IS_PIXELS_ALREADY[decoder]:
        forms = recurring
        if _nanoseconds_per_pixel(image):
            forms |= 1 << WHOLE_IMAGE
        elif policy.is_for_gpu and _IS_ON_GPU[decoder]:  # that is quicker than uploading its pixels
            forms = 0
    if image.header.height * image.header.width > policy.most_pixels:
        forms &= (1 << USED_OF_RESIZE) | (1 << USED_OF_IMAGE)
    return forms


@helper
def _choose_among(forms: int, policy: Policy, demand: Demand, image: Input) -> None:
    """Choose the form that saves the most time for each byte."""
    used_pixels = _area(demand.windows[USED_OF_IMAGE])
    decoding = _nanoseconds_per_pixel(image) * _area(demand.windows[WHOLE_IMAGE])
    decoding += _NANOSECONDS_PER_USED_PIXEL[image.recognition.decoder] * used_pixels
    resizing = _NANOSECONDS_TO_RESIZE * (used_pixels + _area(demand.windows[USED_OF_RESIZE]))
    best = 0.0
    for form in range(FORMS):
        if (forms >> form) & 1:
            saved = decoding + resizing if is_resized(form) else decoding
            size = _area(demand.windows[form]) * policy.channels * policy.value_bytes
            if saved / size > best:
                best = saved / size
                demand.chosen = form
                demand.to_keep.size = size
                demand.to_keep.grade = grade_of(saved, size)
                decoded = demand.windows[WHOLE_IMAGE if form in (WHOLE_RESIZE, WHOLE_IMAGE) else USED_OF_IMAGE]
                demand.decoded_bytes = _area(decoded) * policy.channels * policy.value_bytes


@brief_routine
def choose(demands: Pointer[Demand], inputs: Pointer[Input], numbers: Ints, count: int, policy: Policy) -> int:
    """Decide which of these inputs to look up, and in which form each would be kept."""
    bits = 0
    stamping = 0
    for row in range(count):
        demand = demands[row]
        image = inputs[row]
        demand.found = NO_FORM
        demand.chosen = NO_FORM
        is_known = image.recognition.decoder != NO_DECODER or (policy.keeps_arrays and numbers[row] >= 0)
        if image.cache.is_resident or not is_known:
            continue
        widen(demand.windows[WHOLE_IMAGE], 0, 0, image.header.height, image.header.width)
        _choose_among(_candidates(policy, image, demand.recurring), policy, demand, image)

        # A recalled header shows that pixels are kept, but bytes in memory have none.
        may_be_kept = image.cache.is_recalled or (policy.keeps == NOTHING_NEW and not is_only_on_disk(image))
        demand.is_sought = demand.chosen != NO_FORM or may_be_kept
        if image.cache.is_recalled:
            stamping += image.cache.nanoseconds
        elif demand.is_sought and image.recognition.decoder != NO_DECODER:
            bits |= SOME_ARE_NOT_RECALLED
    return bits | IS_SLOW_TO_STAMP if stamping > _SLOW_TO_STAMP else bits
