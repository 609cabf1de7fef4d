"""Videos that have been taken apart into folders of frames. Folders above those name their classes.

root/diving/video_01/frame_1.jpg
root/diving/video_01/frame_2.jpg
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoders.locations import Stored, in_folders
from pixfeed.errors import BadSample, printable
from pixfeed.fields.names import FRAMES
from pixfeed.fields.picture_files import PictureFiles
from pixfeed.plan.primitives import Images
from pixfeed.sources.base import Source
from pixfeed.sources.folders.files import Files
from pixfeed.sources.folders.scanning import listing_arrays_if_alone, scan_tree
from pixfeed.sources.labels import label_column
from pixfeed.sources.remote.mounts import StorageOptions
from pixfeed.sources.remote.opening import expanded, takes_urls
from pixfeed.support.arguments import one_of, whole
from pixfeed.support.columns import Column, starts_of

_NUMBER = re.compile(r"([0-9]+)")


class Clips(Source):
    """Every run of so many frames, in each folder of frames under `root`. All of a clip's frames take the same draws.

    A batch's `image` is (B, T, C, H, W). Frames are in the order of the numbers in their names. If the folders lie
    in folders of classes, as `root/diving/video_01` does, there is a `label`.

    Args:
        root: The folder that holds them all.
        frames: How many frames a clip has.
        stride: From one of a clip's frames to its next: with 2, it has every other frame.
        step: From the first frame of one clip to that of the next.
        short: What becomes of a folder with too few frames for a clip: an "error", or "skip" it, or "repeat" its last.
        classes: The class names, in the order of their numbers. By default they are sorted.
        storage_options: For a URL, the options of its fsspec file system, such as credentials.

    >>> from pathlib import Path
    >>> from PIL import Image
    >>> Path("videos/walk").mkdir(parents=True)
    >>> for number in range(10):
    ...     Image.new("RGB", (32, 24)).save(f"videos/walk/{number}.jpg")
    >>> clips = pf.Clips("videos", frames=4, stride=2)
    >>> len(clips), pf.Loader(clips, pf.RandomCrop(16), batch_size=2).peek()["image"].shape
    (4, (2, 4, 3, 16, 16))
    """

    hidden_fields = (FRAMES,)

    @takes_urls
    def __init__(
        self,
        root: str | os.PathLike[str],
        frames: int,
        stride: int = 1,
        *,
        step: int = 1,
        short: str = "error",
        classes: Iterable[str] | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        frames = whole("frames", frames)
        self._offsets = whole("stride", stride) * np.arange(frames)  # of a clip's frames from its first
        step = whole("step", step)
        one_of("short", short, ("error", "skip", "repeat"))
        root = os.path.abspath(expanded(root))
        with listing_arrays_if_alone(root):
            videos = [(folder.path, _in_order(names)) for folder in scan_tree(root) if (names := folder.image_names())]
        if not videos:
            raise ValueError(printable(f"{root} has no folders of frames. Video files must be taken apart first"))

        lengths = np.array([len(names) for _, names in videos])
        span = int(self._offsets[-1]) + 1
        is_short = lengths < span
        if (short == "error" and is_short.any()) or (short == "skip" and is_short.all()):
            folder, names = videos[int(is_short.argmax())]
            problem = f"a clip spans {span} frames, and {is_short.sum()} of {len(videos)} folders have fewer"
            remedy = 'Ask for fewer, or give short="skip" to leave those out, or "repeat" to repeat their last frames'
            raise ValueError(printable(f"{problem}, such as {folder} with {len(names)}. {remedy}"))

        clip_counts = np.where(is_short, int(short == "repeat"), (lengths - span) // step + 1)
        clip_starts = starts_of(clip_counts)
        video_of_clip = np.arange(len(videos)).repeat(clip_counts)
        place_in_video = np.arange(clip_starts[-1]) - clip_starts[video_of_clip]
        frame_starts = starts_of(lengths)
        self._firsts = frame_starts[video_of_clip] + step * place_in_video  # among all the frames
        self._lasts = frame_starts[video_of_clip + 1] - 1  # of each clip's video
        self._frames = Files(in_folders(videos))
        self.is_remote = self._frames.is_remote
        self.numbered_files = len(self._frames)
        self.samples_per_job = max(Source.samples_per_job // frames, 1)

        labels, class_names = label_column(_class_folders(root, [folder for folder, _ in videos]), classes)
        columns: dict[str, Column] = {name: np.asarray(column)[video_of_clip] for name, column in labels.items()}
        super().__init__(len(video_of_clip), columns, class_names)

    def locate(self, indices: NDArray[np.int64]) -> Stored:
        return self._frames.locate(self._firsts[indices])

    def name(self, index: int) -> str:
        return self._frames.name(int(self._firsts[index]))

    def fields(self, names: Sequence[str], indices: NDArray[np.int64], images: Images | None) -> dict[str, Column]:
        columns = super().fields([name for name in names if name != FRAMES], indices, images)
        if FRAMES in names:
            numbers = np.minimum(self._firsts[indices, None] + self._offsets, self._lasts[indices, None]).ravel()
            columns[FRAMES] = self._files(numbers, images).column(len(indices))
        return columns

    def _files(self, numbers: NDArray[np.int64], images: Images | None) -> PictureFiles:
        """The frames with these numbers, which are those of whole clips."""
        frames = len(self._offsets)
        try:
            stored = self._frames.locate(numbers)
        except BadSample as error:
            error.sample //= frames
            raise
        return PictureFiles("frame", stored, images, lambda row: self._frames.name(numbers[row]), numbers, frames)

    def listing(self) -> Iterator[bytes]:
        yield from self._frames.listing()
        yield self._offsets.astype("<i8").tobytes()
        yield self._firsts.astype("<i8").tobytes()
        yield from super().listing()


def _in_order(names: list[str]) -> list[str]:
    """Sorted names, in the order of their numbers, so that "frame_9" comes before "frame_10"."""

    def words_and_numbers(name: str) -> list[str | int]:
        return [int(part) if place % 2 else part for place, part in enumerate(_NUMBER.split(name))]

    are_padded = len(set(map(len, names))) == 1  # as they usually are, and then they are in order already
    return names if are_padded else sorted(names, key=words_and_numbers)


def _class_folders(root: str, folders: list[str]) -> list[str] | None:
    """For each folder of frames, the folder under `root` that it lies in; or None if some lie in none."""
    parts = [os.path.relpath(folder, root).split(os.sep) for folder in folders]
    return [names[0] for names in parts] if min(map(len, parts)) > 1 else None
