"""Errors that name their sample, and stand-ins."""

import os
import pickle
import shutil

import numpy as np
import pytest
from helpers import JPEG, assert_same, encode, epoch_bytes, photo_like, save_jpeg, write
from made_coco import made_coco, write_coco
from PIL import ImageFile

import pixfeed as pf

BAD = {7: "the file is empty", 40: "truncated", 41: "an HTML page"}
CROP = pf.RandomResizedCrop(12)


@pytest.fixture
def messy(rng, tmp_path):
    files = {f"{n // 50}/{n:03}.jpg": save_jpeg(photo_like(rng, 40, 56)) for n in range(100)}
    files |= {"0/007.jpg": b"", "0/040.jpg": files["0/040.jpg"][:-200], "0/041.jpg": b"<html>Not found</html>"}
    return pf.open(write(tmp_path / "messy", files))


def unchanged(sample, rng):
    return sample


@pytest.mark.parametrize("steps", [[CROP], [CROP, pf.Map(unchanged)], [pf.NRandomCrop(8, 2, flatten=False)]])
def test_stand_ins_depend_only_on_the_seed_and_the_pass(steps, messy):
    def run(**options):
        loader = pf.Loader(messy, steps, shuffle=True, repeat=2, on_error="replace", seed=0, **options)
        return epoch_bytes(loader), loader

    samples, loader = run(batch_size=10)
    assert len(samples) == 200
    assert {index for index, _ in samples} == {*range(100)} - {*BAD}
    assert {error.index: BAD[error.index] in error.cause for error in loader.errors} == dict.fromkeys(BAD, True)
    assert (len(loader.errors), "replaced 3 bad samples" in loader.explain()) == (3, True)
    assert samples == run(batch_size=1, threads=1)[0] == run(batch_size=64, threads=5, cache="decoded")[0]
    ranks = [run(batch_size=5, rank=rank, world_size=2)[0] for rank in range(2)]
    assert [sample for start in range(0, 100, 5) for own in ranks for sample in own[start : start + 5]] == samples


def test_only_the_bad_samples_change_and_labels_follow(messy):
    options = {"batch_size": 100, "shuffle": True}
    replaced = pf.Loader(messy, CROP, on_error="replace", seed=0, **options).peek()
    for index in BAD:
        shutil.copy(messy.name(0), messy.name(index))
    mended = pf.Loader(messy, CROP, seed=0, **options).peek()
    kept = ~np.isin(mended["index"], [*BAD])
    assert_same(replaced["image"][kept], mended["image"][kept])
    assert_same(replaced["label"], replaced["index"] // 50)


def test_stand_ins_are_resumed_and_keep_to_the_weights(messy):
    def make():
        return pf.Loader(messy, [CROP, pf.MixUp()], batch_size=10, weights=np.arange(100) < 45, on_error="replace")

    batches = iter(loader := make())
    next(batches)
    (resumed := pickle.loads(pickle.dumps(make()))).load_state_dict(loader.state_dict())
    assert (rest := epoch_bytes(batches)) == epoch_bytes(resumed)
    assert loader.errors
    assert max(index for index, _ in rest) < 45


def test_by_default_each_is_an_error_and_the_loader_lives_on(messy):
    loader = pf.Loader(messy, pf.Pad((0, 0, -50, -35)))  # the truncated file's intact corner
    for index, cause in BAD.items():
        with pytest.raises(pf.SampleError, match=rf"{index:03}\.jpg \(sample {index}\).*{cause}"):
            list(loader)
        loader.close()
        shutil.copy(messy.name(0), messy.name(index))
    assert len(list(loader)) == 100
    os.remove(messy.name(99))
    with pytest.raises(pf.SampleError, match=r"sample 99\): No such file"):
        list(loader), list(loader)


@pytest.mark.parametrize(
    ("size", "bad", "raises"), [(30, 10, False), (30, 11, True), (1500, 15, False), (1500, 16, True), (3, 3, True)]
)
@pytest.mark.parametrize("content", [b"", JPEG[:-20]])
def test_too_many_bad_samples_still_raise(size, bad, raises, content, tmp_path):
    write(tmp_path, {"good.jpg": JPEG, "bad.jpg": content})
    source = pf.Files([tmp_path / "bad.jpg"] * bad + [tmp_path / "good.jpg"] * (size - bad))
    loader = pf.Loader(source, batch_size=3, repeat=2, on_error="replace")
    if raises:
        with pytest.raises(pf.SampleError, match=r"bad\.jpg.*too many for on_error"):
            list(loader)
    else:
        assert (len(list(loader)), len(loader.errors)) == (size // 3 * 2, bad)


def test_one_of_many_ranks_notices_that_much_is_bad(tmp_path):
    source = pf.Files([write(tmp_path, {"a.jpg": JPEG}) / "a.jpg"] * 9000 + [tmp_path / "gone.jpg"] * 1000)
    with pytest.raises(pf.SampleError, match="too many"):
        list(pf.Loader(source, batch_size=50, shuffle=True, rank=0, world_size=25, on_error="replace"))


def test_sizes_that_differ_are_not_a_bad_sample(folder):
    with pytest.raises(pf.SampleError, match=r'ragged to "pad" or "list"$'):
        list(pf.Loader(folder, batch_size=4, on_error="replace"))


def test_items_that_raise_are_replaced():
    class Items:
        def __len__(self):
            return 20

        def __getitem__(self, index):
            return np.zeros((2, 2), np.uint8), 1 // (index - 5)

    loader = pf.Loader(Items(), batch_size=10, on_error="replace")
    assert ([len(batch["index"]) for batch in loader], [error.index for error in loader.errors]) == ([10, 10], [5])


def broken_annotations(kind, root):
    """A source whose sample 1 is broken, and the file at fault."""
    if kind == "coco":
        content = made_coco()
        content["annotations"].append({"id": 99, "image_id": content["images"][1]["id"], "category_id": 5, "bbox": [1]})
        return pf.Coco(*write_coco(root, content)), "instances_val.json"
    images, notes, ending, good = (
        ("images", "labels", "txt", "0 .5 .5 .2 .2") if kind == "yolo" else ("JPEGImages", "Annotations", "xml", "<a/>")
    )
    files = {f"{images}/{n}.jpg": JPEG for n in range(3)} | {f"{notes}/{n}.{ending}": good for n in range(3)}
    return pf.open(write(root, files | {f"{notes}/1.{ending}": f"{good}\n0 0"})), f"1.{ending}"


@pytest.mark.parametrize("kind", ["coco", "yolo", "voc"])
def test_a_broken_annotation_costs_only_its_sample(kind, tmp_path):
    source, file = broken_annotations(kind, tmp_path)
    with pytest.raises(pf.SampleError, match=rf"\(sample 1\).*{file}"):
        list(pf.Loader(source))
    loader = pf.Loader(source, on_error="replace")
    assert (len(list(loader)), [error.index for error in loader.errors]) == (len(source), [1])


@pytest.mark.parametrize(
    ("kind", "options"),
    [("JPEG", {"progressive": True}), ("PNG", {}), ("BMP", {}), ("GIF", {}), ("TIFF", {}), ("WEBP", {})],
)
def test_pillows_switch_for_truncated_files_changes_nothing(kind, options, rng, monkeypatch):
    whole = pf.decode(data := encode(photo_like(rng, 64, 64), kind, **options))
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert_same(pf.decode(data), whole)
    with pytest.raises(pf.SampleError):
        pf.decode(data[: len(data) * 2 // 3])


def test_kept_pixels_go_when_a_file_changes_only_near_its_end(rng, tmp_path):
    image = photo_like(rng, 64, 64)
    (file := tmp_path / "a.ppm").write_bytes(encode(image, "PPM"))
    loader = pf.Loader(file, cache="decoded", layout="NHWC")
    loader.peek()
    image[-1] = 0
    file.write_bytes(encode(image, "PPM"))
    os.utime(file, (1, 1))  # the clock may not have ticked
    assert_same(loader.peek()["image"][0], image)


def test_users_code_is_not_run_ahead_into_the_next_pass():
    setting = [0]
    loader = pf.Loader(pf.Arrays(np.zeros((3, 2, 2), np.uint8)), pf.Map(lambda sample, _: sample | {"s": setting[0]}))
    for setting[0] in range(20):
        assert [batch["s"].item() for batch in loader] == setting * 3


def test_a_validation_folder_gets_the_training_folders_numbers(tmp_path):
    write(
        tmp_path,
        {
            f"{place}/a.jpg": JPEG
            for place in ("train/ant", "train/bee", "train/cat", "val/bee", "val/cat", "test/bee", "test/dog")
        },
    )
    assert pf.open(tmp_path / "val").labels().tolist() == pf.open(tmp_path, split="val").labels().tolist() == [1, 2]
    with pytest.raises(ValueError, match="'dog', which train beside it lacks"):
        pf.open(tmp_path / "test")
