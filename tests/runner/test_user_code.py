"""Map, other libraries' data sets, and torchvision's transforms."""

import pickle
import re
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from helpers import assert_same, encode, epoch_bytes, photo_like
from PIL import Image
from sources.test_cifar import write
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import pixfeed as pf

MEAN, STD = pf.IMAGENET_MEAN, pf.IMAGENET_STD


def add_noise(sample, rng):
    sample["image"] ^= rng.integers(0, 8, sample["image"].shape, np.uint8)
    return sample | {"luck": rng.random(), "name": f"sample {sample['index']}"}


def test_map_is_seeded_per_sample_and_may_add_fields(folder):
    steps = [pf.RandomResizedCrop(30), pf.Map(add_noise), pf.RandomCrop(20), pf.Normalize(0.5, 0.5)]
    loader = pf.Loader(folder, steps, batch_size=7, threads=4, label_dtype="int32", seed=0)
    batch = loader.peek()
    assert (batch["name"][2], len(set(batch["luck"])), batch["label"].dtype) == ("sample 2", 7, np.int32)
    assert "barrier  steps[1], Map(function=add_noise)" in loader.explain()
    first = epoch_bytes(loader)
    assert first == epoch_bytes(pickle.loads(pickle.dumps(pf.Loader(folder, steps, threads=1, seed=0))))
    assert first != epoch_bytes(loader)
    assert pf.Pipeline(steps)(loader.source[0] | {"index": 0}, 0)["image"].transpose(2, 0, 1).tobytes() == first[0][1]
    assert_same(pf.Loader(folder, steps, batch_size=7, fields=("luck",), seed=0).peek()[0], batch["luck"])
    with pytest.raises(ValueError, match="fields names 'lock'"):
        pf.Loader(folder, steps, fields=("lock",), seed=0).peek()


def test_a_map_that_does_nothing_changes_nothing(rng):
    source = pf.Arrays(
        [photo_like(rng, 30, 40)] * 3, boxes=[[[5, 5, 30, 20]]] * 3, mask=[np.eye(30, 40, dtype=int)] * 3
    )
    names = ("image", "boxes", "mask", "transform", "source_size", "image_size")
    through, plain = (
        pf.Loader(
            source,
            [pf.RandomCrop(25), pf.Normalize(0.5, 0.5), middle, pf.Letterbox((40, 50))],
            batch_size=3,
            fields=names,
            seed=0,
        ).peek()
        for middle in (pf.Map(lambda sample, rng: sample), pf.Pad(0))
    )
    for one, other in zip(through, plain, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-5)


def test_map_runs_on_every_thread_at_once(folder):
    meeting = threading.Barrier(4)

    def wait_for_the_others(sample, rng):
        meeting.wait(timeout=60)
        return sample

    assert (
        len(
            pf.Loader(folder, [pf.Resize((8, 8)), pf.Map(wait_for_the_others)], batch_size=8, threads=4).peek()["index"]
        )
        == 8
    )


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda sample: 1 / 0, "ZeroDivisionError"),
        (lambda sample: None, "must return the sample"),
        (lambda sample: {"image": np.zeros((4, 4))}, "float64"),
    ],
)
def test_maps_errors_name_the_sample(result, message, folder):
    step = pf.Map(lambda sample, rng: result(sample) if sample["index"] == 13 else sample)
    loader, seen = pf.Loader(folder, [pf.Resize((8, 8)), step], batch_size=4), []
    with pytest.raises(pf.SampleError, match=rf"b/10\.jpg \(sample 13\): steps\[1\], Map.*{message}") as caught:
        seen.extend(loader)
    assert (len(seen), caught.value.__cause__ is not None) == (3, True)
    assert len(loader.peek()["index"]) == 4


class Pairs:
    def __init__(self, make):
        self.make, self.images = make, np.random.default_rng(0).integers(0, 256, (9, 12, 16, 3), np.uint8)

    def __len__(self):
        return 9

    def __getitem__(self, index):
        return self.make(self.images[index], index)


@pytest.mark.parametrize(
    "make",
    [
        lambda pixels, label: (pixels, label),
        lambda pixels, label: (torch.from_numpy(pixels).permute(2, 0, 1), torch.tensor(label)),
        lambda pixels, label: {"img": Image.fromarray(pixels), "label": label},
        lambda pixels, label: {
            "image": {"bytes": encode(pixels, "PNG"), "path": None} if label % 2 else pixels,
            "label": label,
        },
    ],
)
def test_any_object_with_items_is_a_source(make):
    dataset, steps, options = Pairs(make), [pf.RandomCrop(8), pf.CutMix()], {"batch_size": 4, "shuffle": True}
    for own_steps in (steps, steps[:1]):
        ours, expected = (
            pf.Loader(source, own_steps, seed=0, **options)
            for source in (dataset, pf.Arrays(dataset.images, np.arange(9)))
        )
        for batch, wanted in zip(ours, expected, strict=True):
            assert batch.keys() == wanted.keys()
            for name in wanted:
                assert_same(batch[name], wanted[name])
    ours.load_state_dict(ours.state_dict())
    assert "Pairs(9 samples" in ours.explain()
    assert pf.stats(dataset).mean == pytest.approx(dataset.images.mean(axis=(0, 1, 2)) / 255)


def test_an_items_error_names_it():
    with pytest.raises(pf.SampleError, match=r"Pairs\[5\] \(sample 5\): ZeroDivisionError"):
        list(pf.Loader(Pairs(lambda pixels, label: (pixels, 1 // (label - 5))), batch_size=3))


@pytest.mark.parametrize(
    "compose",
    [
        v1.Compose([v1.Resize(40), v1.CenterCrop(32), v1.ToTensor(), v1.Normalize(MEAN, STD)]),
        v1.Compose(
            [
                v1.Pad((1, 2), (9, 8, 7)),
                v1.RandomHorizontalFlip(1),
                v1.PILToTensor(),
                v1.ConvertImageDtype(torch.float32),
            ]
        ),
        v1.Compose(
            [
                v1.Resize((30, 20), v1.InterpolationMode.BICUBIC),
                v1.RandomApply([v1.RandomInvert(1)], 1),
                v1.PILToTensor(),
            ]
        ),
        v2.Compose(
            [v2.Resize(40, Image.NEAREST), v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
        ),
        v2.Compose(
            [
                v2.ToImage(),
                v2.Pad(3, {tv_tensors.Image: 9, "others": 0}),
                v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}),
            ]
        ),
        torch.nn.Sequential(
            v2.ToImage(),
            v2.RandomChoice([v2.RandomPosterize(3, 1)]),
            v2.RandomRotation((90, 90), expand=True, fill=None),
        ),
    ],
)
def test_a_compose_gives_torchvisions_result(compose, rng):
    image = Image.fromarray(photo_like(rng, 50, 70))
    expected = compose(image).permute(1, 2, 0).numpy()
    np.testing.assert_allclose(pf.Pipeline(compose)(image), expected, atol=1e-5, strict=True)


def test_a_fill_for_masks_is_translated():
    ones, pad = np.ones((4, 4), np.uint8), v2.Pad(1, {tv_tensors.Image: 9, tv_tensors.Mask: 3})
    out = pf.Pipeline(v2.Compose([pad]))({"image": ones, "mask": ones})
    assert (out["image"][0, 0], out["mask"][0, 0]) == (9, 3)
    with pytest.raises(ValueError, match="masks have one fill"):
        pf.Pipeline(pad, mask_fill=0)


def test_torchvisions_image_folder_takes_the_fast_path(folder):
    compose = v1.Compose([v1.Resize((20, 20)), v1.ToTensor()])
    dataset = torchvision.datasets.ImageFolder(folder, compose)
    subset = torch.utils.data.Subset(dataset, [21, 3, 4])
    loader = pf.Loader(subset, batch_size=3, exif=False, to="torch", fields=("image", "label"))
    assert ("decoder  pixfeed's" in loader.explain(), loader.source.classes) == (True, ["a", "b", "c"])
    torch.testing.assert_close(list(loader.peek()), torch.utils.data.default_collate(list(subset)))
    with pytest.raises(ValueError, match="has a transform of its own, and there are steps too"):
        pf.Loader(dataset, compose)
    dataset.target_transform = lambda label: label + 10
    torch.testing.assert_close(
        list(pf.Loader(subset, batch_size=3, to="torch", fields=("image", "label")).peek()),
        torch.utils.data.default_collate(list(subset)),
    )


def test_torchvisions_cifar_takes_the_fast_path(tmp_path, monkeypatch):
    ours = pf.Cifar(write(tmp_path))
    dataset = object.__new__(torchvision.datasets.CIFAR10)  # its own reader takes only the full data set
    dataset.data, dataset.targets = np.stack([sample["image"] for sample in ours]), ours.labels().tolist()
    dataset.classes, dataset.transform, dataset.target_transform = ours.classes, v1.ToTensor(), None
    loader = pf.Loader(dataset, batch_size=2, to="torch")
    assert isinstance(loader.source, pf.Arrays)
    torch.testing.assert_close(loader.peek()["image"][1], dataset[1][0])


def test_the_manuals_own_step(rng):
    text = (Path(__file__).parents[2] / "docs/extending.md").read_text()
    exec(
        next(code for code in re.findall(r"```python\n(.*?)```", text, re.S) if "pf.Step" in code), names := {"pf": pf}
    )
    image = photo_like(rng, 40, 30)
    out = pf.Pipeline(names["RandomBand"](10))({"image": image, "transform": np.eye(3)})
    assert_same(out["image"], image[-int(out["transform"][1, 2]) :][:10])
