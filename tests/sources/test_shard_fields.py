"""Masks, objects, lists of labels and further members in shards."""

import io
import pickle

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tifffile
from helpers import assert_same, encode
from sources.test_shards import write_tar

import pixfeed as pf

MASK = np.zeros((32, 48), np.uint8)
MASK[:10, :8] = 3
PHOTO = np.dstack([MASK * 80] * 3)
PNG = encode(PHOTO, "PNG")


def flipped(source, **options):
    source = pickle.loads(pickle.dumps(source))
    return pf.Loader(source, pf.RandomHorizontalFlip(1), batch_size=len(source), **options).peek()


def write_table(path, **columns):
    count = len(next(iter(columns.values())))
    pq.write_table(pa.table({"img": [PNG] * count, **columns}), path)
    return path


def write_with_features(path, features, **columns):
    count = len(next(iter(columns.values())))
    features = datasets.Features({"image": datasets.Image(), **features})
    datasets.Dataset.from_dict({"image": [{"bytes": PNG, "path": None}] * count, **columns}, features).to_parquet(path)
    return path


def test_other_members_are_fields(tmp_path):
    array = io.BytesIO()
    np.save(array, np.arange(3))
    depth = MASK.astype(np.uint16) * 1000
    contents = {
        "png": PNG,
        "seg.png": encode(MASK, "PNG"),
        "depth16.png": encode(depth, "PNG"),
        "right.png": PNG,
        "small.png": encode(PHOTO[:4], "PNG"),
        "en.txt": b"a cat",
        "npy": array.getvalue(),
        "pkl": b"never loaded",
        "index": b"7",
    }
    file = write_tar(tmp_path / "a.tar", [(f"{key}.{end}", data) for key in "ab" for end, data in contents.items()])
    batch = flipped(pf.Tar(file, image="png"), layout="NHWC")
    assert_same(batch["seg.png"][1], MASK[:, ::-1])
    assert_same(batch["depth16.png"][1], depth[:, ::-1])
    assert_same(batch["right.png"][1], PHOTO[:, ::-1])
    assert batch["npy"][0].tolist() == [0, 1, 2]
    assert [batch[name][0] for name in ("en.txt", "pkl", ".index")] == ["a cat", b"never loaded", 7]
    assert batch["small.png"][0] == contents["small.png"]
    assert pf.Tar(file, image="png", values="binary")[0]["seg.png"].max() == 1


@pytest.mark.parametrize("name", ["annotation", "label", "mask"])
def test_a_column_of_masks(tmp_path, name):
    source = pf.open(write_table(tmp_path / "a.parquet", **{name: [encode(MASK, "PNG"), None]}))
    assert source.field_names == (name,)
    assert source.labels() is None
    assert_same(flipped(source.subset([0]))[name][0], MASK[:, ::-1])
    with pytest.raises(pf.SampleError, match=f"row 1.*has no {name}"):
        source[1]


@pytest.mark.parametrize("box", [[30, 4, 10, 20], [30, 4, 40, 24]])
def test_objects_in_the_format_that_fits(tmp_path, box):
    for split, names in (("train", ["cat", "dog"]), ("test", ["dog"])):
        category = datasets.ClassLabel(names=names)
        feature = datasets.Sequence({"bbox": datasets.Sequence(datasets.Value("float32")), "category": category})
        cells = [{"bbox": [box], "category": [len(names) - 1]}, {"bbox": [], "category": []}]
        write_with_features(tmp_path / f"{split}.parquet", {"objects": feature}, objects=cells)
    source = pf.open(tmp_path, split="test")
    _, all_boxes, all_labels = flipped(source, fields=("image", "boxes", "box_labels"))
    assert source.classes == ["cat", "dog"]
    assert [boxes.tolist() for boxes in all_boxes] == [[[8, 4, 18, 24]], []]
    assert [labels.tolist() for labels in all_labels] == [[1], []]


def test_boxes_that_fit_either_way(tmp_path):
    cell = {"bbox": [2, 2, 10, 10], "label": "dog"}
    file = write_table(tmp_path / "a.parquet", objects=[[cell]])
    with pytest.raises(ValueError, match="box_format="):
        pf.open(file)
    assert pf.open(file, box_format="xywh")[0]["boxes"].tolist() == [[2, 2, 12, 12]]
    source = pf.open(write_table(file, objects=[[cell | {"area": 64}]]))
    assert source[0]["boxes"].tolist() == [[2, 2, 10, 10]]
    assert source.classes == ["dog"]
    write_table(file, objects=[[{"bbox": [0.5, 0.5, 0.5, 0.25]}]])
    assert pf.open(file, box_format="cxcywhn")[0]["boxes"].tolist() == [[12, 12, 36, 20]]


def test_lists_of_labels(tmp_path):
    expected = [[1, 0, 1], [0, 1, 0]]
    file = tmp_path / "a.parquet"
    assert pf.open(write_table(file, label=[[0, 2], [1]])).labels().tolist() == expected
    assert pf.open(write_table(file, labels=[["c", "a"], ["b"]])).labels().tolist() == expected
    assert pf.open(write_table(file, label=[[5, 6], [7, 8]])).labels().tolist() == [[5, 6], [7, 8]]
    feature = datasets.Sequence(datasets.ClassLabel(names=["x", "y", "z"]))
    source = pf.open(write_with_features(file, {"tags": feature}, tags=[[0, 2], [1]]))
    assert source.classes == ["x", "y", "z"]
    assert flipped(source)["label"].tolist() == expected


def test_labels_agree_between_splits(tmp_path):
    write_table(tmp_path / "train-0.parquet", label=["b", "c"])
    write_table(tmp_path / "val-0.parquet", label=["c", "a"])
    write_table(tmp_path / "test-0.parquet", label=[None, None])
    assert pf.open(tmp_path, split="val").labels().tolist() == [1, 2]
    assert pf.open(tmp_path, split="val", classes=["c", "a"]).labels().tolist() == [0, 1]
    assert pf.open(tmp_path, split="test").labels() is None


@pytest.mark.parametrize("as_structs", [False, True])
def test_objects_follow_in_their_own_format(tmp_path, as_structs):
    def cell(boxes, categories):
        if as_structs:
            return [{"bbox": box, "category": category} for box, category in zip(boxes, categories, strict=True)]
        return {"bbox": boxes, "category": categories}

    cells = [cell([[0, 0, 4, 4], [30, 4, 5, 20]], [1, 2]), cell([], [])]
    source = pf.open(write_table(tmp_path / "a.parquet", objects=cells))
    assert flipped(source)["objects"] == [cell([[44, 0, 4, 4], [13, 4, 5, 20]], [1, 2]), cells[1]]
    for steps in (pf.CenterCrop(32), [pf.Map(lambda sample, rng: sample), pf.CenterCrop(32)]):
        _, objects = pf.Loader(source, steps, batch_size=2, fields=("image", "objects")).peek()
        assert objects == [cell([[22, 4, 5, 20]], [2]), cells[1]]
    assert source[0]["objects"] == cells[0]


def test_a_released_state_of_lists_of_labels_resumes(tmp_path):
    source = pf.open(write_table(tmp_path / "a.parquet", labels=[["c", "a"], ["b"]]))
    assert source.digest()[:16] == "e3b0c44298fc1c14"  # the listing in a state that 0.1.0 saved from this file


SQUARE = [30, 20, 40, 20, 40, 30, 30, 30]
POINTS = [[30, 20], [40, 20], [40, 30], [30, 30]]


@pytest.mark.parametrize(
    ("outline", "points"),
    [
        ([SQUARE], [32, 22, 2, 0, 0, 0]),
        (SQUARE, [[32, 22, 2], [0, 0, 0]]),
        (POINTS, [[32, 22], [0, 0]]),
        ([POINTS], [32, 22, 2, 0, 0, 0]),
        ({"size": [32, 48], "counts": [30 * 32 + 20, *[10, 22] * 9, 10, 8 * 32 + 2]}, [32, 22, 2, 0, 0, 0]),
    ],
)
@pytest.mark.parametrize("is_list_of_structs", [False, True])
def test_objects_outlines_and_keypoints_follow(outline, points, is_list_of_structs, tmp_path):
    one = {"bbox": [30, 20, 10, 10], "category": 1, "segmentation": outline, "keypoints": points}
    bare = one | {"segmentation": None, "keypoints": None}
    cell = [one, bare] if is_list_of_structs else {key: [one[key], bare[key]] for key in one}
    source = pf.Parquet(write_table(tmp_path / "a.parquet", objects=[cell]))
    assert source[0]["objects"] == cell

    batch = pf.Loader(pickle.loads(pickle.dumps(source)), pf.Pad((4, 0, 0, 0)), batch_size=1).peek()
    expected = np.zeros((2, 32, 52), np.uint8)
    expected[0, 20:30, 34:44] = 1
    assert_same(np.asarray(batch["instance_masks"][0], np.uint8), expected)
    assert batch["keypoints"][0][0, 0].tolist() == [36.5, 22.5, 2]
    assert batch["keypoints"][0][..., 2].tolist() == [[2, 0], [0, 0]]
    assert "segmentation" not in str(batch["objects"])
    assert "34.0" in str(batch["objects"])


def test_keypoints_of_an_unclear_form_are_not_guessed(tmp_path):
    cell = {"bbox": [[30, 20, 10, 10]], "keypoints": [[32, 22, 33, 23, 34, 24]]}
    source = pf.Parquet(write_table(tmp_path / "a.parquet", objects=[cell]))
    assert "keypoints" not in source.field_names
    with pytest.raises(ValueError, match="objects"):
        flipped(source)


def shards_with_second_pictures(tmp_path, files):
    """A tar, a Parquet file and a pack, each with these files as the field that is returned beside it."""
    members = {}
    for number, file in enumerate(files):
        members |= {f"{number}.png": PNG, f"{number}.second.tif": file}
    tar = pf.Tar(write_tar(tmp_path / "a.tar", members.items()), image="png")
    table = pf.Parquet(write_table(tmp_path / "a.parquet", second=files), image="img")
    return [(tar, "second.tif"), (table, "second"), (pf.pack(table, tmp_path / "pack"), "second")]


@pytest.mark.parametrize(
    ("shape", "dtype"), [((32, 48, 3), "uint16"), ((32, 48, 13), "uint16"), ((64, 96, 3), "uint8")]
)
def test_second_pictures_keep_their_depth_bands_and_scale(tmp_path, rng, shape, dtype):
    values = rng.integers(0, np.iinfo(dtype).max, shape, dtype)
    file = io.BytesIO()
    tifffile.imwrite(file, values, photometric="rgb" if shape[2] == 3 else "minisblack", planarconfig="contig")
    for source, name in shards_with_second_pictures(tmp_path, [file.getvalue()] * 2):
        assert_same(flipped(source, layout="NHWC")[name][1], values[:, ::-1])
        assert_same(source[0][name], values)


def test_a_member_that_is_no_picture_stays_bytes(tmp_path):
    shard = write_tar(tmp_path / "a.tar", [("1.png", PNG), ("1.second.tif", b"II*\0")])
    assert pf.Tar(shard, image="png")[0]["second.tif"] == b"II*\0"


def test_ordinary_second_pictures_may_be_grey_or_transparent(tmp_path):
    clear = np.dstack([PHOTO, 0 * MASK])
    files = [encode(MASK * 80, "PNG"), encode(clear, "PNG"), PNG]
    expected = np.stack([PHOTO, np.full_like(PHOTO, 255), PHOTO])[:, :, ::-1]
    for source, name in shards_with_second_pictures(tmp_path, files):
        assert_same(flipped(source, layout="NHWC")[name], expected)
