"""pf.DataLoader gives torch's batches, by a short cut wherever there is one, and never by a wrong one."""

import collections
import random

import datasets as hugging_face
import numpy as np
import pytest
import timm.data
import torch
from for_torch.data_sets import (
    FIXED,
    RANDOM,
    Blur,
    CropsFirst,
    Function,
    HomeMade,
    TwoCrops,
    WithIndex,
    Wrapper,
    assert_alike,
)
from helpers import encode, photo_like
from PIL import Image, ImageFile
from torch.utils.data import ConcatDataset, DataLoader, Subset, default_collate
from torchvision import datasets
from torchvision import transforms as v1
from torchvision.transforms import v2

import pixfeed as pf
from pixfeed.sources.datasets import costs

LISTED, DECODED, TRANSFORMED, SLOW = (
    "read from its lists",
    "decoded and transformed by",
    "samples, transformed by",
    "slow  ",
)
TINY_BYTES = costs._TINY_BYTES
Pair = collections.namedtuple("Pair", "image label")


def assert_as_torch(dataset, way, **options):
    options = {"batch_size": 5, "shuffle": True, **options}
    ours = pf.DataLoader(dataset, generator=torch.Generator().manual_seed(3), **options)
    assert way in ours.explain()
    theirs = DataLoader(dataset, generator=torch.Generator().manual_seed(3), **options | {"num_workers": 0})
    assert_alike(list(ours), list(theirs))


def arrays_of(kind, pixels, **attributes):
    """torchvision's own readers take only the whole data sets."""
    dataset = object.__new__(kind)
    vars(dataset).update(
        data=pixels, transform=v1.Compose([v1.Pad(1), v1.ToTensor()]), target_transform=None, **attributes
    )
    return dataset


def on_hub(folder):
    def transform(examples):
        images = examples.pop("image")
        return examples | {"pixel_values": [FIXED(image.convert("RGB")) for image in images]}

    paths = [str(path) for path in HomeMade(folder).paths]
    dataset = hugging_face.Dataset.from_dict({"image": paths, "label": range(len(paths))})
    return dataset.cast_column("image", hugging_face.Image()).with_transform(transform)


def scaled_afterwards(folder):
    inner = datasets.ImageFolder(folder, FIXED)
    return Function(lambda index: inner[index][0] * 2)


PIXELS = np.random.default_rng(0).integers(0, 256, (11, 12, 12, 3), np.uint8)
LABELS = list(range(11))
DATA_SETS = {
    "folder": (lambda folder: datasets.ImageFolder(folder, FIXED), LISTED),
    "subset of a sum": (
        lambda f: Subset(datasets.ImageFolder(f, FIXED) + datasets.ImageFolder(f, FIXED), [30, 2, 9]),
        LISTED,
    ),
    "timm": (lambda folder: timm.data.ImageDataset(str(folder), transform=FIXED), LISTED),
    "cifar": (lambda _: arrays_of(datasets.CIFAR10, PIXELS, targets=LABELS), LISTED),
    "mnist": (
        lambda _: arrays_of(datasets.MNIST, torch.tensor(PIXELS[..., 0]), targets=torch.tensor(LABELS)),
        LISTED,
    ),
    "svhn": (
        lambda _: arrays_of(datasets.SVHN, PIXELS.transpose(0, 3, 1, 2).copy(), labels=np.array(LABELS)),
        LISTED,
    ),
    "target_transform": (
        lambda folder: datasets.ImageFolder(folder, FIXED, lambda label: torch.eye(3)[label]),
        DECODED,
    ),
    "subclass": (lambda folder: WithIndex(folder, FIXED), DECODED),
    "home-made": (HomeMade, DECODED),
    "wrapper": (lambda folder: Wrapper(Subset(datasets.ImageFolder(folder), range(9)), FIXED), DECODED),
    "closure": (
        lambda folder: Function(lambda i, s=None: Pair(FIXED(Image.open(HomeMade(folder).paths[i]).convert("RGB")), i)),
        DECODED,
    ),
    "views": (lambda folder: datasets.ImageFolder(folder, TwoCrops(FIXED)), LISTED),
    "views of a subclass": (lambda folder: WithIndex(folder, TwoCrops(FIXED)), DECODED),
    "subset of a loader's": (lambda folder: Subset(pf.DataLoader(HomeMade(folder)).dataset, [4, 1]), DECODED),
    "hugging face": (on_hub, DECODED),
    "parts that differ": (
        lambda f: ConcatDataset([HomeMade(f)] * 3 + [HomeMade(f, v1.Compose([v1.Resize((20, 20)), v1.ToTensor()]))]),
        DECODED,
    ),
    "crops first": (CropsFirst, TRANSFORMED),
    "own transform first": (lambda folder: datasets.ImageFolder(folder, v1.Compose([Blur(), FIXED])), TRANSFORMED),
    "own transform between": (
        lambda f: datasets.ImageFolder(f, v1.Compose([v1.Resize((9, 9)), Blur(), v1.ToTensor()])),
        LISTED,
    ),
    "own transform last": (
        lambda f: datasets.ImageFolder(f, v1.Compose([FIXED, lambda x: x.flatten().double()])),
        LISTED,
    ),
    "five crops": (
        lambda f: datasets.ImageFolder(f, v1.Compose([FIXED, v1.FiveCrop(8), v1.Lambda(torch.stack)])),
        LISTED,
    ),
    "works on the result": (scaled_afterwards, SLOW),
    "no transform": (lambda _: Function(lambda index: (np.full((3, 80, 80), index, np.float32), str(index))), SLOW),
    "a list": (lambda _: [(torch.ones(2) * index, {"a": index}) for index in range(7)], SLOW),
}


@pytest.fixture(autouse=True)
def no_image_is_tiny(monkeypatch):
    """These photos are so small that some short cuts would not be thought worth it."""
    monkeypatch.setattr(costs, "_TINY_BYTES", 0)


@pytest.mark.parametrize(
    ("side", "steps", "way"),
    [
        (28, [v1.ToTensor()], SLOW),
        (28, [v1.RandomCrop(28, 2), v1.RandomHorizontalFlip(), v1.ToTensor(), v1.Normalize(0, 1)], TRANSFORMED),
        (200, [v1.ToTensor()], TRANSFORMED),
        (200, [v1.CenterCrop(20), v1.ToTensor()], SLOW),
        (200, [v1.ToTensor(), torch.sin, v1.CenterCrop(150)], SLOW),
        (200, [v1.Resize(20), v1.ToTensor(), torch.sin], TRANSFORMED),
        (28, [v1.Resize(200), v1.ToTensor(), torch.sin], SLOW),
    ],
)
def test_a_short_cut_is_taken_only_where_it_can_gain(side, steps, way, monkeypatch):
    monkeypatch.setattr(costs, "_TINY_BYTES", TINY_BYTES)
    picture = Image.new("RGB", (side, side))
    transform = v1.Compose(steps)
    assert way in pf.DataLoader(Function(lambda _: transform(picture))).explain()


@pytest.mark.parametrize("name", DATA_SETS)
def test_batches_are_torchs(name, folder):
    make, way = DATA_SETS[name]
    assert_as_torch(make(folder), way, num_workers=2 * (len(name) % 2))


@pytest.mark.parametrize("make", [datasets.ImageFolder, WithIndex])
@pytest.mark.parametrize(
    "transform", [v1.Resize(16), v2.Compose([v2.Resize(16), v2.ToImage()]), v1.Compose([v1.Resize(16), np.array])]
)
def test_a_collate_function_gets_the_items_as_they_would_have_been(make, transform, folder):
    assert_as_torch(
        make(folder, transform), "steps    Resize", collate_fn=lambda items: {"items": items}, num_workers=1
    )


@pytest.mark.parametrize(
    "collate_fn",
    [
        lambda items: (default_collate(items), len(items)),
        lambda items: {"x": torch.stack([x for x, _ in items[::-1]]).to(memory_format=torch.contiguous_format).float()},
        lambda items: tuple(zip(*items, strict=True)),
        lambda items: torch.stack([x for x, _ in items], 1),
        lambda items: default_collate(items)[0].mean(0),
        lambda items: collections.UserDict(x=default_collate(items)[0])["x"].shape[1:],
        lambda items: [np.asarray(x) for x, _ in items],
    ],
)
def test_a_collate_function_gives_the_same_whether_or_not_it_needs_the_pixels(collate_fn, folder):
    assert_as_torch(datasets.ImageFolder(folder, FIXED), LISTED, collate_fn=collate_fn)


def test_bytes_depend_on_torchs_seed_and_not_on_workers_or_threads(folder):
    def epochs(seed, **options):
        torch.manual_seed(seed)
        transform = v1.Compose([v1.RandomResizedCrop(20), v1.RandomApply([Blur(0.1, 2)]), v1.ToTensor()])
        loader = pf.DataLoader(WithIndex(folder, TwoCrops(transform)), **options)
        return [torch.cat([torch.stack(views, 1) for views, _, _ in loader]) for _ in range(2)]

    first, second = epochs(0, batch_size=4)
    assert not torch.equal(first, second)
    assert not torch.equal(first[:, 0], first[:, 1])
    assert_alike(epochs(0, batch_size=7, num_workers=2, threads=1), [first, second], tolerance=0)
    assert not torch.equal(epochs(1, batch_size=4)[0], first)


def reseeding(image, mask, transform):
    seed = random.randrange(2**31)
    torch.manual_seed(seed)
    image = transform(image)
    torch.manual_seed(seed)
    return image, transform(mask)


def rewinding(image, mask, transform):
    state = torch.get_rng_state()
    image = transform(image)
    torch.set_rng_state(state)
    return image, transform(mask)


@pytest.mark.parametrize("pair", [reseeding, rewinding])
def test_a_mask_that_is_given_its_images_draws_matches_it(pair, rng):
    picture = Image.fromarray(photo_like(rng, 30, 30))
    loader = pf.DataLoader(Function(lambda _: pair(picture, picture.copy(), RANDOM)), batch_size=12)
    assert "seeds or rewinds" in loader.explain()
    [(images, masks)] = loader
    assert torch.equal(images, masks)
    assert not torch.equal(images[0], images[1])


def test_views_that_are_given_the_same_draws_match(folder):
    class Twins:
        transform = None

        def __call__(self, image):
            with torch.random.fork_rng():
                first = self.transform(image)
            return [first, self.transform(image)]

    twins = Twins()
    twins.transform = RANDOM
    [((first, second), _)] = pf.DataLoader(datasets.ImageFolder(folder, twins), 30)
    assert torch.equal(first, second)


def test_rewinding_for_only_some_items_is_noticed(rng):
    picture = Image.fromarray(photo_like(rng, 30, 30))
    dataset = Function(
        lambda index: rewinding(picture, picture.copy(), RANDOM) if index == 1 else (RANDOM(picture),) * 2
    )
    [(images, masks)] = pf.DataLoader(dataset, 12)
    assert torch.equal(images, masks)


class Turn:
    quarters = 0

    def __call__(self, image):
        return image.rotate(90 * self.quarters)


ANGLE = {"quarters": 0}


@pytest.mark.parametrize("way", ["attribute", "closure", "global"])
def test_a_transform_that_is_told_each_items_angle_is_not_put_off(way, folder):
    class Turned(HomeMade):
        def __getitem__(self, index):
            self.turn.quarters = self.quarters = ANGLE["quarters"] = index % 4
            return self.transform(self.load(index)), index % 4

    dataset = Turned(folder)
    dataset.turn = Turn()
    turn = {
        "attribute": dataset.turn,
        "closure": lambda image: image.rotate(90 * dataset.quarters),
        "global": lambda image: image.rotate(90 * ANGLE["quarters"]),
    }[way]
    dataset.transform = v1.Compose([v1.Resize((8, 8)), turn, v1.ToTensor()])
    assert_as_torch(dataset, "shares state")


def test_a_holder_that_tells_a_transform_each_views_angle_is_not_seen_through(folder):
    class Turns:
        def __init__(self):
            self.turn = Turn()
            self.transform = v1.Compose([v1.Resize((8, 8)), self.turn, v1.ToTensor()])

        def __call__(self, image):
            views = []
            for self.turn.quarters in (1, 0):
                views.append(self.transform(image))
            return views

    assert_as_torch(datasets.ImageFolder(folder, Turns()), "shares state")


def test_an_image_that_is_in_an_item_twice_gives_two_tensors(folder):
    inner = datasets.ImageFolder(folder, FIXED)
    loader = pf.DataLoader(Function(lambda index: [inner[index][0]] * 2), batch_size=4)
    assert DECODED in loader.explain()
    noisy, clean = next(iter(loader))
    assert torch.equal(noisy.add_(1), clean + 1)


def test_a_data_set_that_keeps_its_results_is_left_real_ones(folder):
    class Keeps(HomeMade):
        def __getitem__(self, index):
            return self.kept.setdefault(index, self.transform(self.load(index)))

    dataset = Keeps(folder, RANDOM)
    dataset.kept = {}
    loader = pf.DataLoader(dataset, batch_size=50)
    assert "keeps images" in loader.explain()
    assert_alike(list(loader), list(loader), tolerance=0)
    assert type(dataset.kept[0]) is torch.Tensor


def test_what_the_code_writes_to_its_data_set_is_there(folder):
    class Counts(HomeMade):
        calls = 0

        def __getitem__(self, index):
            self.calls += 1
            return super().__getitem__(index)

    dataset = Counts(folder)
    loader = pf.DataLoader(dataset, batch_size=4)
    assert DECODED in loader.explain()
    before = dataset.calls
    list(loader)
    assert dataset.calls == before + len(dataset)


def test_a_holder_that_chooses_is_asked_for_each_item(folder):
    class Either:
        def __init__(self):
            self.transforms = [FIXED, v1.Compose([FIXED, v1.Normalize(-9, 1)])]

        def __call__(self, image):
            return self.transforms[random.random() < 0.1](image)

    loader = pf.DataLoader(datasets.ImageFolder(folder, Either()), 30, sampler=[0] * 120)
    assert DECODED in loader.explain()
    assert 3 < sum((images.mean((1, 2, 3)) > 5).sum() for images, _ in loader) < 25


def test_a_rare_branch_after_the_transform_keeps_its_chance(folder):
    class Flashes(HomeMade):
        chance = 0

        def __getitem__(self, index):
            image = self.transform(self.load(index))
            return image + 9 if torch.rand(()) < self.chance else image

    loader = pf.DataLoader(Flashes(folder, RANDOM), 30, sampler=[0] * 150)
    assert DECODED in loader.explain()
    loader.dataset.chance = 0.2
    assert 15 < sum((images.mean((1, 2, 3)) > 5).sum() for images in loader) < 45


def test_seeding_that_is_switched_on_later_holds(folder):
    class Repeatable(HomeMade):
        is_fixed = False

        def __getitem__(self, index):
            if self.is_fixed:
                torch.manual_seed(index)
            return self.transform(self.load(index))

    loader = pf.DataLoader(Repeatable(folder, RANDOM), 30)
    assert DECODED in loader.explain()
    loader.dataset.is_fixed = True
    assert_alike(list(loader), list(loader), tolerance=0)


def test_a_function_that_pads_to_its_batch_gets_the_whole_batch(folder):
    def transform(examples):
        texts = ["a" * (label + 1) for label in examples["label"]]
        padded = [text.ljust(max(map(len, texts)), "_") for text in texts]
        return {"pixels": [RANDOM(image.convert("RGB")) for image in examples["image"]], "text": padded}

    loader = pf.DataLoader(on_hub(folder).with_transform(transform), 2)
    assert next(iter(loader))["text"] == ["a_", "aa"]


def test_a_patched_loader_is_used(folder, monkeypatch):
    monkeypatch.setattr(datasets.folder, "pil_loader", lambda path: Image.new("RGB", (30, 30)))
    assert not next(iter(pf.DataLoader(datasets.ImageFolder(folder, RANDOM), 30)))[0].any()


def test_a_patched_transform_is_found_out(folder, monkeypatch):
    monkeypatch.setattr(v1.CenterCrop, "forward", lambda self, image: image.crop((0, 0, 20, 20)).rotate(180))
    assert_as_torch(datasets.ImageFolder(folder, FIXED), "other items than its own code")


@pytest.mark.parametrize("kind", [datasets.ImageFolder, WithIndex])
def test_changes_between_epochs_are_followed(kind, folder):
    dataset = kind(folder, v1.Compose([v1.Resize((8, 8)), v1.ToTensor()]))
    dataset.samples = [list(sample) for sample in dataset.samples]
    loader = pf.DataLoader(dataset, batch_size=6, num_workers=1)
    list(loader)
    loader.dataset.transform.transforms[0].size = (12, 10)
    dataset.samples[0][1] = 2
    assert_alike(list(loader), list(DataLoader(dataset, batch_size=6)))
    loader.dataset.transform = lambda image: image.size[0]
    assert_alike(list(loader), list(DataLoader(dataset, batch_size=6)))


@pytest.mark.parametrize("kind", [datasets.ImageFolder, WithIndex])
def test_with_no_workers_a_new_transform_shows_in_the_next_batch(kind, folder):
    def batches(loader_class):
        dataset = kind(folder, v1.Compose([v1.Resize((8, 8)), v1.ToTensor()]))
        for number, batch in enumerate(loader_class(dataset, batch_size=8)):
            yield batch
            if number == 0:
                dataset.transform.transforms[0].size = (12, 10)
            elif number == 1:
                dataset.transform = FIXED

    assert_alike(list(batches(pf.DataLoader)), list(batches(DataLoader)))


@pytest.fixture
def awkward(tmp_path, rng):
    """Files of which Pillow makes something else than pixfeed's own sources would."""
    (tmp_path / "a").mkdir()
    photo = photo_like(rng, 40, 50)
    turned = Image.Exif()
    turned[0x0112] = 6
    clear = np.dstack([photo, np.zeros((40, 50), np.uint8)])
    for number in range(12):
        (tmp_path / f"a/{number:02}.jpg").write_bytes(encode(photo, "JPEG"))
    Image.fromarray(photo).save(tmp_path / "a/01.jpg", exif=turned)
    Image.fromarray(clear).save(tmp_path / "a/03.jpg", "PNG")
    Image.fromarray(photo[..., 0]).save(tmp_path / "a/05.jpg")
    Image.fromarray(photo).convert("P").save(tmp_path / "a/07.jpg", "GIF")
    Image.fromarray(photo[..., 0].astype(np.uint16) * 2).save(tmp_path / "a/09.jpg", "PNG")
    return tmp_path


@pytest.mark.parametrize("make", [lambda folder: datasets.ImageFolder(folder, FIXED), HomeMade, on_hub])
def test_awkward_files_are_as_the_data_set_reads_them(make, awkward):
    assert_as_torch(make(awkward), "steps    Resize")


@pytest.mark.parametrize("kind", [datasets.ImageFolder, WithIndex])
def test_pillows_truncation_flag_holds(kind, awkward, monkeypatch):
    path = awkward / "a/10.jpg"
    path.write_bytes(path.read_bytes()[:-300])
    dataset = kind(awkward, FIXED)
    with pytest.raises(OSError, match=r"(?s)truncated.*\[10\]") as caught:
        list(pf.DataLoader(dataset, batch_size=4))
    assert type(caught.value) is OSError
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert_as_torch(dataset, "steps    Resize")


def test_a_bad_file_gets_the_data_sets_own_remedy(awkward):
    (awkward / "a/03.jpg").write_bytes(b"no image")
    assert_as_torch(timm.data.ImageDataset(str(awkward), transform=FIXED), LISTED)  # which takes the next instead


def test_images_of_different_sizes_give_torchs_error(folder):
    with pytest.raises(RuntimeError, match="stack expects each tensor to be equal size"):
        list(pf.DataLoader(datasets.ImageFolder(folder, v1.ToTensor()), batch_size=24))


@pytest.mark.parametrize("make", [lambda folder: datasets.ImageFolder(folder, FIXED), HomeMade])
@pytest.mark.parametrize("num_workers", [0, 2])
def test_a_loader_that_is_rebuilt_from_the_data_set_keeps_the_short_cut(make, num_workers, folder, monkeypatch):
    dataset = make(folder)
    expected = list(DataLoader(dataset, batch_size=5))
    face = pf.DataLoader(dataset).dataset
    assert (face == dataset, isinstance(face, type(dataset)), len(face)) == (True, True, len(dataset))
    monkeypatch.setattr(Image.Image, "resize", None)
    assert_alike(list(DataLoader(face, batch_size=5, num_workers=num_workers)), expected)
    assert_alike(default_collate(face.__getitems__([0, 1, 2, 3, 4])), expected[0])


@pytest.mark.parametrize("name", ["target_transform", "subclass", "wrapper", "mnist"])
def test_a_loader_takes_the_same_short_cuts(name, folder):
    make, way = DATA_SETS[name]
    dataset = make(folder)
    loader = pf.Loader(dataset, pf.RandomHorizontalFlip(1), batch_size=5, to="torch", fields=("image", "label"))
    assert ("Arrays(" if way == LISTED else way) in loader.explain()
    assert_alike(list(loader), [(batch[0].flip(-1), batch[1]) for batch in DataLoader(dataset, batch_size=5)])


def test_a_loader_decodes_even_tiny_files_itself(folder, monkeypatch):
    monkeypatch.setattr(costs, "_TINY_BYTES", TINY_BYTES)
    assert DECODED in repr(pf.Loader(datasets.ImageFolder(folder, v1.ToTensor(), abs)).source)


def test_a_state_from_when_a_data_set_was_fetched_resumes_by_its_lists(folder):
    dataset = datasets.ImageFolder(folder, FIXED) + datasets.ImageFolder(folder, FIXED)
    nothing = "e3b0c44298fc1c14"  # the digest of no bytes, which is all that version 1 knew of such a data set
    state = {"version": 1, "seed": 0, "epoch": 0, "position": 55, "passes_done": 0, "samples": 60, "order": "in order"}
    loader = pf.Loader(dataset, batch_size=5)
    loader.load_state_dict(state | {"listing": nothing, "probes": [nothing[:8]] * 8})
    assert [batch["index"].tolist() for batch in loader] == [[55, 56, 57, 58, 59]]
    assert isinstance(loader.source, pf.Files)


def test_a_loader_decodes_hugging_faces_images_itself(awkward):
    (awkward / "a/09.jpg").unlink()  # a Loader scales 16 bits where Pillow clips them
    dataset = on_hub(awkward).with_format(None)
    loader = pf.Loader(dataset, FIXED, batch_size=12, to="torch")
    assert DECODED in loader.explain()
    assert_alike(loader.peek()["image"], torch.stack([FIXED(item["image"].convert("RGB")) for item in dataset]))
