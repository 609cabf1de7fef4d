"""Several files to a sample."""

import pickle
import shutil

import numpy as np
import pytest
from fields.test_masks import stored
from helpers import assert_same, encode, epoch_bytes, photo_like, pillow_pixels, save_jpeg, write
from PIL import Image

import pixfeed as pf
from pixfeed.support.tensors import as_array
from pixfeed.tools.checking.examining import examine

CROP = [pf.RandomCrop(16), pf.RandomHorizontalFlip()]


@pytest.fixture
def root(tmp_path, rng):
    """Five samples, each a JPEG with a JPEG twice as large, a 16-bit depth map and a palette mask."""
    for number in range(5):
        mask = Image.fromarray(rng.integers(0, 4, (32, 48), np.uint8), "P")
        mask.putpalette(rng.integers(0, 256, 768).tolist())
        files = {
            f"low/{number}x2.jpg": save_jpeg(photo_like(rng, 32, 48)),
            f"high/{number}.JPG": save_jpeg(photo_like(rng, 65, 96)),
            f"depth/{number}_depth.png": encode(rng.integers(0, 9000, (32, 48), np.uint16), "PNG"),
            f"mask/{number}.png": mask,
        }
        write(tmp_path, files)
    return tmp_path


def paired(root):
    return pf.Paired(image=root / "low", high=root / "high", depth=root / "depth", mask=root / "mask")


def as_arrays(root):
    """The same samples, as Pillow reads them."""
    images, *others = (
        [np.asarray(Image.open(path)) for path in sorted((root / folder).iterdir())]
        for folder in ("low", "high", "depth", "mask")
    )
    return pf.Arrays(images, **dict(zip(("high", "depth", "mask"), others, strict=True)))


def assert_same_batches(source, expected_source, steps, **options):
    kinds = {"high": "photo", "depth": "depth"}
    loader = pf.Loader(source, steps, batch_size=3, seed=0, **options)
    expected_loader = pf.Loader(expected_source, steps, batch_size=3, seed=0, field_kinds=kinds, **options)
    for _ in range(2):  # the second pass uses the caches
        for batch, expected in zip(loader, expected_loader, strict=True):
            assert list(batch) == list(expected)
            for name in batch:
                for values, expected_values in zip(batch[name], expected[name], strict=True):
                    assert_same(as_array(values), as_array(expected_values))


@pytest.mark.parametrize(
    ("steps", "options"),
    [
        ([*CROP, pf.ColorJitter(0.3, 0.3), pf.Normalize(0.5, 0.2)], {}),
        ([pf.RandomResizedCrop(20), pf.RandomRotation(30, "bilinear")], {"cache": "decoded"}),
        ([pf.Views(CROP, [pf.Resize((9, 9))])], {}),
    ],
)
def test_files_give_what_their_pixels_give(root, steps, options):
    assert_same_batches(paired(root), as_arrays(root), steps, **options)


def test_partners_on_a_gpu(root):
    for path in [*root.glob("low/*"), *root.glob("high/*")]:  # the interpreter takes seconds for a JPEG
        path.write_bytes(encode(pillow_pixels(path.read_bytes()), "PNG"))
    assert_same_batches(
        paired(root).subset([1, 2]), as_arrays(root).subset([1, 2]), CROP, device="cuda", cache="decoded"
    )


def test_no_file_goes_through_pillow_and_second_jpegs_get_seek_indexes(root, monkeypatch):
    loader = pf.Loader(pickle.loads(pickle.dumps(paired(root))), CROP, batch_size=5, cache="index")
    monkeypatch.setattr(Image, "open", None)
    for _ in range(3):
        epoch_bytes(loader)
    index = loader._runtime.caches.index
    assert len(index.store._entries.keys()) == 10
    assert index.hits >= 10


def test_subsets_and_sums_keep_their_files_apart_in_the_caches(root, tmp_path_factory):
    other = tmp_path_factory.mktemp("other")
    shutil.copytree(root, other, dirs_exist_ok=True)
    (other / "high/0.JPG").write_bytes((root / "high/1.JPG").read_bytes())
    order = [9, 0, 5, 5, 3, 7]
    source = (paired(root) + paired(other)).subset(order)
    assert_same_batches(source, (as_arrays(root) + as_arrays(other)).subset(order), CROP, cache="decoded")


def test_a_sample_has_whole_pictures(root):
    sample = paired(root)[2]
    assert_same(sample["high"], pillow_pixels((root / "high/2.JPG").read_bytes())[:64])
    assert_same(sample["depth"], np.asarray(Image.open(root / "depth/2_depth.png")))


def test_kinds_are_said_by_the_source_or_the_loader(root):
    indices = np.asarray(Image.open(root / "mask/0.png"))
    source = pf.Paired(root / "low", label=root / "mask")
    assert source[0]["label"].shape == (32, 48, 3)
    assert_same(pf.Loader(source, field_kinds={"label": "mask"}).peek()["label"][0], indices)
    assert pf.Loader(source, CROP, field_kinds={"label": "plain"}).peek()["label"] == [str(root / "mask/0.png")]
    source = pf.Paired(
        root / "low", label=root / "mask", field_kinds={"label": "mask"}, values={0: 0, 1: 5, 2: 5, 3: 9}
    )
    assert_same(source[0]["label"], np.uint8([0, 5, 5, 9])[indices])


def test_masks_of_every_form_in_one_batch(tmp_path, rng):
    values = rng.integers(0, 2, (12, 10), np.uint8)
    forms = [Image.fromarray(values), Image.fromarray(values > 0), Image.fromarray(values).convert("RGB")]
    for number, extension in enumerate(["png", "png", "png", "tif", "tif", "bmp", "npy"]):
        write(tmp_path, {f"images/{number}.png": Image.new("RGB", (20, 24))})
        if extension == "npy":
            np.save(tmp_path / f"masks/{number}.npy", values.astype(np.int64))
        else:
            write(tmp_path, {f"masks/{number}.{extension}": forms[number % 3]})
    source = pf.Paired(tmp_path / "images", mask=tmp_path / "masks")
    assert_same(pf.Loader(source, batch_size=7).peek()["mask"], np.stack([values] * 7))
    for index in range(7):
        assert_same(source[index]["mask"], values)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_untagged_partners_of_a_turned_photo(tmp_path, rng, orientation):
    low = photo_like(rng, 8, 12)
    high = low.repeat(2, 0).repeat(2, 1)
    files = {
        "low/a.png": encode(stored(low, orientation), "PNG", orientation),
        "high/a.png": encode(stored(high, orientation), "PNG"),
        "mask/a.bmp": encode(stored(high[..., 0], orientation), "BMP"),
    }
    folders = {name: write(tmp_path, files) / name for name in ("high", "mask")}
    if orientation < 5:
        with pytest.raises(pf.SampleError, match=r"high/a.png: the photo is turned.*masks_drawn"):
            pf.Paired(tmp_path / "low", **folders)[0]
    sample = pf.Paired(tmp_path / "low", masks_drawn="stored", **folders)[0]
    assert_same(sample["high"], high)
    assert_same(sample["mask"], high[..., 0])


def test_a_bad_partner_is_named_and_can_be_replaced(root):
    (root / "high/1.JPG").write_bytes((root / "high/1.JPG").read_bytes()[:-900])
    (root / "depth/3_depth.png").write_text("<html>")
    for index, message in [(1, r"1x2.jpg.*its high .*1.JPG: .*truncated"), (3, r"its depth .*3_depth.png: .*HTML")]:
        with pytest.raises(pf.SampleError, match=message):
            paired(root)[index]
    loader = pf.Loader(paired(root), CROP, batch_size=5, on_error="replace")
    assert set(next(iter(loader))["index"].tolist()) == {0, 2, 4}


def test_a_deeper_partner_is_not_narrowed(root):
    source = pf.Paired(root / "low", heat=root / "depth")
    with pytest.raises(pf.SampleError, match=r"more bits than the image.*'heat': 'image'"):
        source[0]
    assert pf.Loader(source, field_kinds={"heat": "image"}).peek()["heat"].dtype == np.uint16


def test_folders_that_do_not_pair(root):
    (root / "high/3.JPG").unlink()
    with pytest.raises(ValueError, match=r"1 of 5 images have no file of the same name in .*high, such as .*3x2.jpg"):
        paired(root)
    with pytest.raises(FileNotFoundError, match="the folder for after"):
        pf.Paired(root / "low", after=root / "none")
    with pytest.raises(TypeError, match="needs a second folder"):
        pf.Paired(root / "low")
    with pytest.raises(ValueError, match="a name in field_kinds"):
        pf.Paired(root / "low", mask=root / "mask", field_kinds={"masks": "mask"})


def test_a_pipeline_takes_partners_as_files_and_pil_images(root):
    pipeline = pf.Pipeline(CROP, field_kinds={"high": "photo", "depth": "depth"})
    paths = {"image": root / "low/0x2.jpg", "high": root / "high/0.JPG", "depth": root / "depth/0_depth.png"}
    expected = pipeline({name: np.asarray(Image.open(path)) for name, path in paths.items()}, 1)
    for given in (str, lambda path: path.read_bytes(), Image.open):
        out = pipeline({name: given(path) for name, path in paths.items()}, 1)
        for name in paths:
            assert_same(out[name], expected[name])


def test_real_depth_and_change_pairs(real_data):
    kinect = real_data / "deep/kinect"
    source = pf.Paired(kinect / "*.color.png", depth=kinect / "*.depth.png")
    depth = np.asarray(Image.open(next(kinect.glob("*.depth.png"))))
    assert_same(source[0]["depth"], depth)
    moved = pf.Loader(source, [pf.RandomResizedCrop(400), pf.RandomRotation(10, "bilinear")]).peek()["depth"]
    assert np.isin(moved, [0, *np.unique(depth)]).all()

    change = real_data / "formats/change"
    sample = pf.Paired(change / "A", after=change / "B", mask=change / "label")[0]
    for name, folder in [("image", "A"), ("after", "B"), ("mask", "label")]:
        assert_same(sample[name], np.asarray(Image.open(min((change / folder).iterdir()))))


def paths_in(root, folder):
    return sorted((root / folder).iterdir())


def test_files_takes_lists_of_paths(root):
    fields = {name: paths_in(root, name) for name in ("high", "depth", "mask")}
    assert_same_batches(pf.Files(paths_in(root, "low"), **fields), as_arrays(root), CROP)
    assert pf.Files(paths_in(root, "low"), note=["no such.png"] * 5)[0]["note"] == "no such.png"

    def read(path):
        return np.asarray(Image.open(path))

    fields["high"] = [path.rename(path.with_suffix(".jpg")) for path in fields["high"]]
    batch = pf.Loader(pf.Files(paths_in(root, "low"), read=read, **fields), CROP, batch_size=5, seed=0).peek()
    expected = pf.Loader(as_arrays(root), CROP, batch_size=5, seed=0, field_kinds={"high": "photo", "depth": "depth"})
    for name, values in expected.peek().items():
        assert_same(batch[name], values)


@pytest.mark.parametrize("image_name", ["IM0001", "1.2.840.1"])
def test_read_is_for_the_files_that_only_it_can_read(tmp_path, image_name):
    values = np.arange(24, dtype=np.uint8).reshape(4, 6)
    write(tmp_path, {image_name: values.tobytes(), "1.2.840.2": values.tobytes(), "1.png": encode(values, "PNG")})
    fields = {"mask": [tmp_path / "1.png"], "depth": [tmp_path / "1.2.840.2"]}
    source = pf.Files([tmp_path / image_name], read=lambda path: np.fromfile(path, np.uint8).reshape(4, 6), **fields)
    batch = pf.Loader(source, pf.RandomHorizontalFlip(1)).peek()
    assert_same(batch["mask"][0], values[:, ::-1])
    assert_same(batch["depth"][0], values[:, ::-1])


@pytest.mark.parametrize("name", ["missing.png", "unknown.exr"])
def test_depth_files_that_cannot_be_read_are_not_delivered_as_text(root, name):
    write(root, {"unknown.exr": bytes(100)})
    source = pf.Files(paths_in(root, "low"), depth=[str(root / name)] * 5)
    with pytest.raises(pf.SampleError, match=f"its depth .*{name}"):
        pf.Loader(source, CROP).peek()


def test_a_sum_refuses_a_field_of_two_kinds(root):
    folders = {"image": root / "low", "range": root / "depth"}
    with pytest.raises(ValueError, match=r"'range' is of the kind 'depth' .* and 'photo'"):
        pf.Paired(**folders, field_kinds={"range": "depth"}) + pf.Paired(**folders)


def test_a_table_keeps_columns_of_paths(root):
    rows = [f"low/{n}x2.jpg,high/{n}.JPG,depth/{n}_depth.png,mask/{n}.png" for n in range(5)]
    write(root, {"all.csv": "\n".join(["image,high,depth,mask", *rows])})
    source = pf.Table(root / "all.csv", image="image", keep=["high", "depth"])
    for name, value in paired(root)[3].items():
        assert_same(source[3][name], value)


def test_a_pack_keeps_partners_and_their_kinds(root):
    steps = [*CROP, pf.Normalize(0.5, 0.5)]
    assert_same_batches(pf.pack(paired(root), root / "pack"), as_arrays(root), steps)
    arrays = pf.pack(as_arrays(root), root / "arrays", field_kinds={"high": "photo", "depth": "depth"})
    assert_same_batches(arrays, as_arrays(root), steps)

    small = pf.pack(paired(root), root / "small", max_side=24)[0]
    assert [small[name].shape for name in ("image", "high", "depth")] == [(16, 24, 3), (32, 48, 3), (16, 24)]
    assert np.isin(small["depth"], paired(root)[0]["depth"]).all()
    coarse = pf.Paired(root / "high", mask=root / "mask")
    assert_same(pf.pack(coarse, root / "coarse")[1]["mask"], coarse[1]["mask"])
    with pytest.raises(ValueError, match="give Tiles the pack"):
        pf.pack(pf.Tiles(coarse, 16), root / "tiles")


def test_check_reads_partners_too(root):
    (root / "depth/3_depth.png").write_bytes((root / "depth/3_depth.png").read_bytes()[:-200])
    source = pf.Paired(root / "high", low=root / "low", depth=root / "depth")
    assert list(examine(source, range(5)).unreadable) == [3]
    assert len(set(examine(pf.Tiles(source, 32), range(6)).digests.values())) == 6


def test_arrays_beside_the_images_are_not_left_out_in_silence(tmp_path):
    write(tmp_path, {f"images/{number}.png": Image.new("RGB", (16, 16)) for number in range(3)})
    (tmp_path / "masks").mkdir()
    for number in range(3):
        np.save(tmp_path / f"masks/{number}.npy", np.full((16, 16), number, np.uint8))
    with pytest.raises(ValueError, match=r"has an array for each image.*pf\.Paired"):
        pf.open(tmp_path)
    assert pf.Paired(image=tmp_path / "images", mask=tmp_path / "masks")[2]["mask"].max() == 2
