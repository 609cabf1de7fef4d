"""A sample for each person, as a top-down pose model takes them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import Stored
from pixfeed.errors import BadSample
from pixfeed.plan.primitives import Images
from pixfeed.sources.annotated.sizes import widths_and_heights
from pixfeed.sources.base import Concat, Source, Subset, _Combined
from pixfeed.sources.image_sizes import image_sizes
from pixfeed.sources.pose.coco_pose import CocoPose
from pixfeed.steps.base import Step, every_step
from pixfeed.steps.topdown import TopDownCrop
from pixfeed.support.columns import Column, Ragged, starts_of
from pixfeed.support.tensors import as_array

_OF_A_PERSON = ("boxes", "box_labels", "keypoints")


class People(_Combined):
    """A sample for each person of a source, with only that person's `boxes`, `box_labels` and `keypoints`.

    A person needs a labelled joint, and a box with some area if there are boxes. Crowds are left out. In a source with
    boxes and no keypoints, such as a detector's results, every box is a person. A batch has `image_id`, `source_size`
    and `transform`, which lead back to the whole image.

    A `Loader` whose steps have a `TopDownCrop` makes this by itself. Make it yourself to split it or for a sampler.

    Args:
        source: A source with `keypoints` or `boxes`, such as `Coco`, `CocoPose` or `Yolo`.

    >>> keypoints = [[[[5, 5, 2]], [[0, 0, 0]], [[7, 9, 1]]]]  # one image's three people, with a joint each
    >>> people = pf.People(pf.Arrays(np.zeros((1, 16, 16, 3), np.uint8), keypoints=keypoints))
    >>> len(people), people[1]["keypoints"].tolist()
    (2, [[[7.0, 9.0, 1.0]]])
    """

    def __init__(self, source: Source) -> None:
        if not isinstance(source, Source):
            raise TypeError(f"People takes a source, not a {type(source).__name__}; pf.open makes one from a path")
        self.source = source.by_image() if isinstance(source, CocoPose) else source
        if obstacle := _why_no_people(self.source):
            raise ValueError(f"People cannot list those of {source}: {obstacle}")
        people = _people_in(self.source)
        if not len(people.values):
            raise ValueError(f"{source} has nobody with a labelled joint, or with a box if it has no keypoints")
        self.indices = people.owners  # of each person's sample in the source
        self._numbers = people.values  # of each person among that sample's objects

        super().__init__(len(self.indices), [self.source], self.source.classes)
        self._names = ("image_id", *(name for name in _OF_A_PERSON if name in self.source.field_names))
        self._kinds = {}
        self.optional_fields = ()

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        return self.source.locate(self.indices[indices])

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        image_indices = self.indices[indices]
        their_names = [name for name in names if name in self.source.field_names or name in self.hidden_fields]
        columns: dict[str, Column] = {"image_id": image_indices}
        columns |= self.source.fields(their_names, image_indices, images)
        for name in set(_OF_A_PERSON).intersection(names):
            columns[name] = _one_of_each(columns[name], self._numbers[indices])
        return {name: columns[name] for name in names}

    def listed_sizes(self) -> NDArray[np.int64]:
        return self.source.listed_sizes()[self.indices]

    def _fetch(self, index: int) -> dict[str, Any]:
        return self[index]

    def name(self, index: int) -> str:
        return f"{self.source.name(int(self.indices[index]))}, object number {self._numbers[index]}"

    def listing(self) -> Iterator[bytes]:
        yield from self.source.listing()
        yield np.concatenate([self.indices, self._numbers]).astype("<i8").tobytes()

    def indices_of(self, samples: NDArray[np.int64], numbers: NDArray[np.int64]) -> NDArray[np.int64]:
        # The positions of the people who are these objects of these samples in the source.
        most = int(self._numbers.max()) + 1
        return np.asarray((self.indices * most + self._numbers).searchsorted(samples * most + numbers))


def _why_no_people(source: Source) -> str | None:
    """What keeps a source's people from being listed, if anything."""
    if source.fetch_step:
        return "Python code gives its samples, so have that give one person in each"
    if "person_center" in source.field_names:
        return "each of its samples is about one person already. Of a CocoPose, take People first and then the subset"
    if "keypoints" not in source.field_names and "boxes" not in source.field_names:
        return "it has no field 'keypoints' or 'boxes'"
    return None


def _one_of_each(column: Column, numbers: NDArray[np.int64]) -> Column:
    """From a column of each sample's objects, one that has only the object with this number."""
    if isinstance(column, Ragged):
        return Ragged(column.values[column.starts[:-1] + numbers], np.arange(len(numbers) + 1))
    return [as_array(column[row])[number : number + 1] for row, number in enumerate(numbers.tolist())]


def _people_in(source: Source) -> Ragged:
    """For each of a source's samples, the numbers of the objects that are people.

    A bad sample counts as having one, whose turn reports it.
    """
    sizes = image_sizes(source, source.decoding)
    numbers = [np.zeros(1, np.int64)] * len(source)
    names = [name for name in ("boxes", "keypoints", "iscrowd") if name in source.field_names]
    readable = np.flatnonzero(sizes.all(axis=1))
    for first in range(0, len(readable), source.samples_per_job):
        indices = readable[first : first + source.samples_per_job]
        while len(indices):
            heights, widths = sizes[indices].T
            images = Images(heights, widths, 3, "uint8", 255, np.arange(len(indices)))
            try:
                people = _people_among(source.fields(names, indices, images), images)
            except BadSample as error:
                indices = np.delete(indices, error.sample)
                continue
            for index, its_people in zip(indices.tolist(), people.split(), strict=True):
                numbers[index] = its_people
            break
    return Ragged(np.concatenate(numbers), starts_of(list(map(len, numbers))))


def _people_among(columns: dict[str, Column], images: Images) -> Ragged:
    """For each row, the numbers of the objects that are people. Raises BadSample."""
    from pixfeed.fields.schema import Schema  # not at the top: it loads Numba

    objects = Schema().objects_in(columns, images)
    owners = np.arange(len(objects.counts)).repeat(objects.counts)
    is_person = np.ones(len(owners), bool)
    if objects.keypoints is not None:
        is_person &= (objects.keypoints.values[..., 2] > 0).any(axis=1)
    if objects.boxes is not None:
        limits = widths_and_heights(images)[owners]
        corners = objects.boxes.values.reshape(-1, 2, 2).clip(0, limits[:, None])
        is_person &= (corners[:, 1] > corners[:, 0]).all(axis=1)
    if "iscrowd" in objects.values:
        is_person &= objects.values["iscrowd"].values == 0
    return Ragged(np.arange(len(owners)) - objects.starts[owners], objects.starts).where(is_person)


def source_for(source: Source, steps: Sequence[Step], may_renumber: bool) -> Source:
    """Return the source whose samples these steps should get: its people, if they crop round one.

    Without `may_renumber`, as where a sampler gives the source's indices, it refuses to change the number of samples.
    """
    if not any(isinstance(step, TopDownCrop) for step in every_step(steps)):
        return source
    people = _by_person(source)
    if len(people) != len(source) and not may_renumber:
        cause = f"TopDownCrop takes a sample for each person, and {source} has {len(people):,} people"
        raise ValueError(f"{cause}. Give pf.People(source) as the source, and make any sampler or weights for that")
    return people


def _by_person(source: Source) -> Source:
    whole = source.source if isinstance(source, Subset) else source
    if isinstance(whole, People):
        return source
    if isinstance(source, Subset) and isinstance(whole, CocoPose):  # it names people, who stay just those
        people = People(whole)
        return people.subset(people.indices_of(*whole.primary_objects(source.indices)))
    if isinstance(source, Concat) and "person_center" in source.field_names:
        return Concat(map(_by_person, source.sources))
    return People(source) if isinstance(source, CocoPose) or not _why_no_people(source) else source
