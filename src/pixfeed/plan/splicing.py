"""Cut and join drafts, by their requests. A draft's own methods only add to its end.

Each function leaves its drafts as they were, and returns a new one.
"""

import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixfeed.plan.draft import OWN_CONVENTIONS, Draft
from pixfeed.plan.geometry import BICUBIC, BILINEAR
from pixfeed.plan.requests import DISPLACEMENT, FLIP, PROJECTION, RESCALE, Request, touches_no_pixel
from pixfeed.support.addresses import address_of


class Asked(NamedTuple):
    """One primitive of a draft."""

    requests: NDArray[np.void]  # for each row
    is_own_move: bool  # whether it moves pixels and targets, in pixfeed's own way and not another library's


def asked_of(draft: Draft) -> list[Asked]:
    """The draft's primitives so far."""
    return [Asked(requests, draft._moves.get(at) == OWN_CONVENTIONS) for at, requests in enumerate(draft._requests)]


def fills_of(draft: Draft, requests: NDArray[np.void]) -> NDArray[np.float32]:
    """The fills of some of the draft's requests that pad, as (requests, channels). None may have changed those."""
    places = requests["constants"][:, None] + np.arange(draft.original.channels)
    return np.asarray(np.array(draft._constants, np.float32)[places])


def matrices_of(draft: Draft, requests: NDArray[np.void]) -> NDArray[np.float64]:
    """The matrices of some of the draft's PROJECTION requests, which are all from one primitive."""
    assert (requests["kind"] == PROJECTION).all()
    for matrices in draft._arguments:
        offsets = requests["matrix"] - address_of(matrices)
        if 0 <= offsets[0] < matrices.nbytes:
            return np.asarray(matrices[offsets // matrices[0].nbytes])
    raise AssertionError("a draft keeps what its requests point at")


def forked(draft: Draft) -> Draft:
    """A copy, to which other primitives can be added."""
    fork = copy.copy(draft)
    for name, value in vars(draft).items():
        if isinstance(value, list | dict | set):
            setattr(fork, name, value.copy())
    fork._images = replace(draft._images, height=draft._images.height.copy(), width=draft._images.width.copy())
    return fork


def followed_by(draft: Draft, later: Draft, later_rows: NDArray[np.int64]) -> Draft:
    """A draft for targets to follow, in which each row goes on through the geometry of a row of a `later` draft."""
    joined = forked(draft)
    for number in later._followed:
        if number in later._moves:
            joined._moves[len(joined._requests)] = later._moves[number]
        joined._followed.append(len(joined._requests))
        requests = later._requests[number].take(later_rows)
        requests["field_at"][requests["kind"] == DISPLACEMENT] += draft._field_bytes  # after the draft's own fields
        joined._requests.append(requests)
    joined._field_bytes += later._field_bytes
    joined._arguments += later._arguments
    joined._data += later._data
    joined._kernels |= later._kernels
    joined.mask_stride = draft.mask_stride if later.mask_stride == 1 else later.mask_stride
    joined._most_operations += later._most_operations
    joined._images.height[:] = later._images.height[later_rows]
    joined._images.width[:] = later._images.width[later_rows]
    return joined


def without_first(
    draft: Draft, counts: NDArray[np.int64], heights: NDArray[np.int64], widths: NDArray[np.int64]
) -> Draft:
    """Leave out so many of each row's first primitives. They have been done, and have left images of these sizes."""
    rest = forked(draft)
    rest.original = replace(draft.original, height=heights, width=widths)
    for number in range(int(counts.max())):
        _leave_out(rest, number, counts > number)
    return rest


def without_last_resize(draft: Draft, may_go: NDArray[np.bool_]) -> tuple[Draft, NDArray[np.int64], NDArray[np.int64]]:
    """Leave out the resize with which these rows end, if it is bilinear or bicubic. Another must take its place.

    Also returns each row's filter and whether it antialiases, which are 0 if it has lost no resize.
    """
    rest = forked(draft)
    filters = np.zeros(len(may_go), np.int64)
    antialias = np.zeros(len(may_go), np.int64)
    for number, (requests, is_own_move) in reversed(list(enumerate(asked_of(draft)))):
        kinds = requests["kind"]
        is_smooth = (requests["mode"] == BILINEAR) | (requests["mode"] == BICUBIC)
        goes = may_go & (kinds == RESCALE) & is_smooth & is_own_move
        if goes.any():
            filters[goes] = requests["mode"][goes]
            antialias[goes] = requests["antialias"][goes]
            _leave_out(rest, number, goes)
        may_go = may_go & (touches_no_pixel(kinds) | (kinds == FLIP))
    return rest, filters, antialias


def _leave_out(draft: Draft, number: int, where: NDArray[np.bool_]) -> None:
    requests = draft._requests[number].copy()
    requests[where] = np.zeros((), Request.dtype)
    draft._requests[number] = requests
