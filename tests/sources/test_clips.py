"""Clips of frames, in a loader and in a Pipeline."""

import pickle

import numpy as np
import pytest
import torch
from helpers import assert_same, encode, epoch_bytes, photo_like, pillow_pixels, save_jpeg, write

import pixfeed as pf
from pixfeed.support.tensors import as_array

VIDEOS = {"run/a": 12, "run/b": 5, "walk/c": 6}
STEPS = [pf.RandomResizedCrop(16), pf.RandomHorizontalFlip(), pf.ColorJitter(0.4, 0.4), pf.Normalize(0.5, 0.2)]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    rng = np.random.default_rng(0)
    files = {}
    for video, count in VIDEOS.items():
        files |= {f"{video}/frame_{n}.jpg": save_jpeg(photo_like(rng, 32, 30 + count)) for n in range(count)}
    return write(tmp_path_factory.mktemp("videos"), files)


def frames_of(root, video, numbers):
    return np.stack([pillow_pixels((root / f"{video}/frame_{number}.jpg").read_bytes()) for number in numbers])


def test_which_frames_each_clip_has(root):
    clips = pickle.loads(pickle.dumps(pf.Clips(root, 3, stride=2, step=3)))
    assert (clips.classes, clips.labels().tolist()) == (["run", "walk"], [0, 0, 0, 0, 1])
    assert_same(clips[2]["image"], frames_of(root, "run/a", [6, 8, 10]))
    assert_same(clips[4]["image"], frames_of(root, "walk/c", [0, 2, 4]))
    assert len(pf.Clips(root, 5)) == 8 + 1 + 2
    assert pf.Clips(root / "run", 5).field_names == ()
    assert pf.Clips(root, 3).digest() != pf.Clips(root, 3, stride=2).digest()


def test_short_videos(root):
    with pytest.raises(ValueError, match=r"spans 6 frames, and 1 of 3 folders have fewer, such as .*run/b with 5"):
        pf.Clips(root, 6)
    assert len(pf.Clips(root, 6, short="skip")) == 8
    assert_same(pf.Clips(root / "run/b", 4, 2, short="repeat")[0]["image"], frames_of(root, "run/b", [0, 2, 4, 4]))


@pytest.mark.parametrize(
    ("steps", "options"),
    [
        (STEPS, {}),
        (STEPS, {"cache": "decoded", "layout": "NHWC"}),
        ([pf.RandomHorizontalFlip()], {"ragged": "pad"}),
        ([pf.FiveCrop(8), pf.ScaleJitter(8)], {"ragged": "list"}),
        ([pf.NRandomCrop(8, 3)], {}),
        ([pf.Views(STEPS, [pf.RandomCrop(8)])], {}),
        ([pf.RandomCrop(24), pf.Map(lambda sample, rng: sample | {"image": sample["image"] // 2}), *STEPS], {}),
        ([*STEPS, pf.MixUp()], {}),
        ([*STEPS, pf.CutMix(), pf.RandomCrop(8)], {}),
        ([pf.Mosaic(40)], {}),
    ],
)
def test_each_frame_comes_out_as_it_would_alone_with_the_clips_draws(root, steps, options):
    def images(source):
        loader = pf.Loader(source, steps, batch_size=4, seed=3, fields=("image",), **options)
        batches = [images for _ in range(2) for [images] in loader]
        is_views = isinstance(steps[0], pf.Views)
        return [as_array(one) for batch in batches for part in (batch if is_views else [batch]) for one in part]

    starts = [("run/a", 0), ("run/a", 5), ("run/b", 0), ("walk/c", 0)]
    clips = images(pf.Clips(root, 3, stride=2, step=5))
    frame_axis = -4
    for frame in range(3):
        alone = images(pf.Files([root / f"{video}/frame_{start + 2 * frame}.jpg" for video, start in starts]))
        for clip, expected in zip(clips, alone, strict=True):
            assert clip.shape[frame_axis] == 3
            assert_same(clip.take(frame, frame_axis), expected)


@pytest.mark.parametrize("steps", [[pf.RandomCrop(6), pf.MixUp(), pf.RandomHorizontalFlip()], [pf.NRandomCrop(6, 2)]])
def test_clips_on_a_gpu(tmp_path, rng, steps):
    clips = pf.Clips(write(tmp_path, {f"{n}.png": encode(photo_like(rng, 8, 9), "PNG") for n in range(3)}), 2)
    on_gpu, on_cpu = (pf.Loader(clips, steps, batch_size=2, seed=0, device=name).peek() for name in ("cuda", "cpu"))
    np.testing.assert_allclose(as_array(on_gpu["image"]), as_array(on_cpu["image"]), atol=1)


def test_overlapping_clips_share_their_frames_seek_indexes(root):
    loader = pf.Loader(pf.Clips(root, 4), STEPS, batch_size=4, cache="index")
    epoch_bytes(loader)
    assert len(loader._runtime.caches.index.store._entries.keys()) == sum(VIDEOS.values())


def test_sums_and_subsets_of_clips(root):
    both = (pf.Clips(root / "run", 5) + pf.Clips(root / "walk", 5)).subset([10, 0, 8])
    [images] = pf.Loader(both, batch_size=3, ragged="list", layout="NHWC", fields=("image",)).peek()
    for clip, (video, start) in zip(images, [("walk/c", 1), ("run/a", 0), ("run/b", 0)], strict=True):
        assert_same(clip, frames_of(root, video, range(start, start + 5)))


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "the file is empty"), (save_jpeg(np.zeros((9, 8, 3), np.uint8)), "it is 9 x 8, but the clip's first")],
)
def test_a_bad_frame_is_named(tmp_path, content, message):
    write(tmp_path, {f"{number}.jpg": save_jpeg(np.zeros((8, 8, 3), np.uint8)) for number in range(5)})
    clips = pf.Clips(write(tmp_path, {"5.jpg": content}), 3)
    with pytest.raises(pf.SampleError, match=rf"3.jpg \(sample 3\): its frame .*5.jpg: {message}"):
        epoch_bytes(pf.Loader(clips, batch_size=2))
    assert 3 not in pf.Loader(clips, batch_size=4, on_error="replace").peek()["index"]


def test_a_pipeline_gives_a_clip_one_draw(root):
    clip = frames_of(root, "run/a", range(4))
    pipeline = pf.Pipeline(STEPS, field_kinds={"high": "photo"})
    expected = np.stack([pipeline(frame, seed=7) for frame in clip])
    assert_same(pipeline(clip, seed=7), expected)
    assert_same(pipeline(torch.from_numpy(clip).permute(0, 3, 1, 2), seed=7), expected)

    high = clip.repeat(2, 1).repeat(2, 2)
    out = pipeline({"image": clip, "high": high, "mask": clip[..., 0]}, seed=7)
    for frame in range(4):
        alone = pipeline({"image": clip[frame], "high": high[frame], "mask": clip[frame, ..., 0]}, seed=7)
        for name, value in alone.items():
            assert_same(out[name][frame], value)
    with pytest.raises(pf.SampleError, match="'other' would not follow"):
        pipeline({"image": clip, "other": clip})
    with pytest.raises(ValueError, match="channels-first"):
        pipeline(np.ascontiguousarray(np.moveaxis(clip, 3, 1)))
