"""Outlines follow the steps, and boxes, masks and oriented boxes are made from them."""

import json
import pickle

import albumentations
import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as coco_masks
from torchvision.ops import box_convert
from torchvision.transforms import v2

import pixfeed as pf
from pixfeed.fields.outlines.paths import parts_of
from pixfeed.plan.primitives import Warp, Window
from pixfeed.sources.annotated.dota import Dota

HEIGHT = 60
WIDTH = 80
IMAGE = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
MADE = {"boxes": None, "instance_masks": None, "oriented_boxes": None}
TRIANGLE = [(10, 10), (50, 10), (10, 50)]
ARCH = [(10, 10), (70, 10), (70, 50), (60, 50), (60, 20), (20, 20), (20, 40), (10, 40)]
TURN = pf.RandomRotation((30, 30))


class Cut(pf.Step):
    def __init__(self, left, top, right, bottom):
        self.window = Window(top, left, bottom - top, right - left)

    def draw(self, rng, images):
        return [self.window]


def through(steps, polygons, seed=0, **fields):
    return pf.Pipeline(steps)({"image": IMAGE, "polygons": polygons, **MADE, **fields}, seed)


def drawn_by_pycocotools(parts, height=HEIGHT, width=WIDTH):
    regions = coco_masks.frPyObjects([np.ravel(part).tolist() for part in parts], height, width)
    return coco_masks.decode(coco_masks.merge(regions))


def run_lengths(mask):
    return coco_masks.encode(np.asfortranarray(mask, np.uint8))


def star(rng, points=14):
    """A concave polygon that does not cross itself."""
    angles = (np.arange(points) + rng.uniform(0, 0.6, points)) * 2 * np.pi / points
    radii = rng.uniform(6, 25, (points, 1))
    return rng.uniform(25, 35, 2) + radii * np.column_stack([np.cos(angles), np.sin(angles)])


def blobs(rng):
    """A mask with several pieces, holes, and pixels that touch only at corners."""
    return np.kron(rng.random((HEIGHT // 5, WIDTH // 5)) < 0.45, np.ones((5, 5))).astype(np.uint8)


def box_round(mask):
    rows, columns = np.nonzero(mask)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def test_masks_are_those_of_pycocotools(rng):
    """The parts cross themselves, each other and the picture's edges, and have ties in their rounding."""
    objects = [
        [rng.uniform(-20, 100, (rng.integers(3, 9), 2)).round(rng.integers(3)) for _ in range(rng.integers(1, 4))]
        for _ in range(400)
    ]
    out = through([], objects, boxes=np.tile([0, 0, 9, 9], (400, 1)))
    np.testing.assert_array_equal(out["instance_masks"], [drawn_by_pycocotools(parts) for parts in objects])


def test_run_lengths_become_outlines_of_just_their_pixels(rng):
    masks = [blobs(rng), rng.random((HEIGHT, WIDTH)) < 0.5, np.ones((HEIGHT, WIDTH)), np.eye(HEIGHT, WIDTH)]
    outlines = [run_lengths(mask) for mask in masks]
    outlines.append({"size": [HEIGHT, WIDTH], "counts": [3, 4, 0, 2, 5, 0, HEIGHT * WIDTH - 14]})
    masks.append(np.isin(np.arange(HEIGHT * WIDTH), range(3, 9)).reshape(WIDTH, HEIGHT).T)
    np.testing.assert_array_equal(through([], outlines)["instance_masks"], masks)

    out = through([Cut(2, 1, 61, 43), pf.RandomHorizontalFlip(1), pf.Pad(3)], outlines[:4])
    expected = [np.pad(mask[1:43, 2:61][:, ::-1], 3) for mask in masks[:4]]
    np.testing.assert_array_equal(out["instance_masks"], expected)
    np.testing.assert_array_equal(out["boxes"], [box_round(mask) for mask in expected])


def test_outlines_go_where_a_fine_bitmap_goes(rng):
    steps = [pf.RandomCrop((44, 56)), pf.RandomAffine(60, shear=15), pf.Pad(6), pf.RandomPerspective(0.4, 1)]
    steps += [pf.RandomVerticalFlip(), pf.Resize((50, 70))]
    fine = 8
    for seed in range(25):
        parts = [star(rng), star(rng) + 15] if seed % 2 else [rng.uniform(0, 70, (7, 2))]
        bitmap = drawn_by_pycocotools([part * fine for part in parts], HEIGHT * fine, WIDTH * fine)
        out = pf.Pipeline(steps, mask_fill=0)({"image": IMAGE, "polygons": [parts], **MADE, "mask": bitmap}, seed)
        [mask] = out["instance_masks"]
        cover = out["mask"].reshape(50, fine, 70, fine).mean(axis=(1, 3))
        assert mask[cover == 1].all()
        assert not mask[cover == 0].any()
        [path] = out["polygons"]
        np.testing.assert_allclose(out["boxes"][0], [*path.min(axis=0), *path.max(axis=0)], atol=1e-4)
        slack = (np.divide(box_round(out["mask"]), fine) - out["boxes"][0]) * [1, 1, -1, -1]
        assert -0.3 < slack.min() <= slack.max() < 1.5  # a bitmap loses the tips of sharp corners


@pytest.mark.parametrize(
    "step", [pf.ElasticTransform(60, 5), pf.GridDistortion(p=1), pf.OpticalDistortion(0.4, p=1), pf.D4(p=1)], ids=str
)
def test_edges_bend_and_turn_with_the_pixels(step):
    objects = [[ARCH], [[(0, 0), (80, 0), (80, 30), (0, 30)]], [TRIANGLE, [(60, 30), (78, 30), (78, 58), (60, 58)]]]
    bitmaps = np.array([drawn_by_pycocotools(parts) for parts in objects])
    steps = [step, pf.CenterCrop(50)]
    for seed in range(5):
        out = through(steps, objects, seed)
        expected = pf.Pipeline(steps)({"image": IMAGE, "instance_masks": bitmaps}, seed)["instance_masks"]
        for mask, bitmap, box in zip(out["instance_masks"], expected, out["boxes"], strict=True):
            assert (mask != bitmap).sum() < 0.06 * bitmap.sum()
            np.testing.assert_allclose(box, box_round(bitmap), atol=2.5)


def test_a_box_leaves_out_the_edge_between_two_pieces():
    """The window holds an end of each leg of the arch, but none of its top."""
    out = through([Cut(0, 30, 80, 60), Cut(15, 5, 65, 30)], [ARCH])
    np.testing.assert_array_equal(out["boxes"], [[0, 0, 50, 15]])
    assert out["instance_masks"].sum() == 5 * 5 + 5 * 15
    hook = [
        (0, 0),
        (80, 0),
        (80, 50),
        (50, 50),
        (50, 40),
        (70, 40),
        (70, 5),
        (5, 5),
        (5, 40),
        (30, 40),
        (30, 50),
        (0, 50),
    ]
    np.testing.assert_array_equal(through(Cut(10, 10, 60, 60), [hook])["boxes"], [[0, 30, 50, 40]])


def test_cuts_keep_the_inside_of_tangled_outlines(rng):
    """On so coarse a grid, points coincide with each other and with the window's edges and corners."""
    objects = [[rng.integers(-2, 14, (rng.integers(3, 30), 2)) for _ in range(2)] for _ in range(300)]
    out = through(Cut(3, 2, 9, 8), objects, box_labels=np.arange(300))
    places = rng.uniform(0, 6, (40, 2))

    def is_inside(parts, place):
        return any(cv2.pointPolygonTest(np.float32(part), place.tolist(), False) > 0 for part in parts)

    paths = dict(zip(out["box_labels"], out["polygons"], strict=True))
    for number, parts in enumerate(objects):
        kept = parts_of(paths[number]) if number in paths else []
        assert [is_inside(kept, at) for at in places] == [is_inside(parts, at + np.array([3, 2])) for at in places]
    assert not len(through([], [[(-9, 5), (5, -9), (-9, -9)]])["boxes"])


def test_an_object_goes_when_its_outline_leaves():
    pipeline = pf.Pipeline([Cut(35, 35, 80, 60), pf.Pad(40)])
    out = pipeline({"image": IMAGE, "polygons": [TRIANGLE, ARCH], **MADE, "box_labels": [1, 2]})
    assert out["box_labels"].tolist() == [2]
    assert pipeline.dropped == {"outside": 1}
    assert out["instance_masks"].sum() == 10 * 15


def test_visibility_is_the_share_of_the_tight_box():
    def count(least):
        return len(through([Cut(30, 0, 80, 60), pf.FilterObjects(min_visibility=least)], [TRIANGLE])["boxes"])

    assert (count(0.25), count(0.26)) == (1, 0)


def test_a_given_box_stays_until_its_outline_is_cut_or_turned():
    boxes = [[8, 8, 52, 52], [0, 0, 20, 20]]
    resized = through([pf.Pad(2), pf.Resize((128, 168))], [TRIANGLE, []], boxes=boxes)
    np.testing.assert_allclose(resized["boxes"], 2 * (np.array(boxes) + 2))
    turned = through(TURN, [TRIANGLE, None], boxes=boxes)
    loose = pf.Pipeline(TURN)({"image": IMAGE, "boxes": boxes})["boxes"]
    assert turned["boxes"][0, 2] < loose[0, 2] - 10
    np.testing.assert_array_equal(turned["boxes"][1], loose[1])
    assert not turned["instance_masks"][1].any()


def test_what_is_past_the_horizon_is_cut_off():
    class Horizon(pf.Step):
        def draw(self, rng, images):
            return [Warp(np.array([[[1, 0, 0], [0, 1, 0], [-1 / 50, 0, 1]]]), HEIGHT, WIDTH)]

    out = pf.Pipeline(Horizon())({"image": IMAGE, "polygons": [ARCH], "boxes": None})
    np.testing.assert_allclose(out["boxes"], [[12.5, 12.5, WIDTH, HEIGHT]], atol=1e-3)


def test_oriented_boxes_are_opencvs_rectangles_in_torchvisions_terms(rng):
    out = through(pf.RandomRotation(90, expand=True), [star(rng, rng.integers(5, 30)) for _ in range(100)])
    boxes = out["oriented_boxes"]
    assert (boxes[:, 2] >= boxes[:, 3]).all()
    assert ((boxes[:, 4] >= -90) & (boxes[:, 4] < 90)).all()
    corners = box_convert(torch.from_numpy(boxes), "cxcywhr", "xyxyxyxy").numpy().reshape(-1, 4, 2)
    for path, box, rectangle in zip(out["polygons"], boxes, corners, strict=True):
        assert box[2] * box[3] == pytest.approx(np.prod(cv2.minAreaRect(path)[1]), rel=1e-4)
        assert min(cv2.pointPolygonTest(rectangle, point.tolist(), True) for point in path) > -1e-3


def test_oriented_boxes_follow_without_polygons():
    sample = {"image": IMAGE, "oriented_boxes": [[40, 30, 20, 8, 10], [40, 30, 8, 20, 0], [40, 30, 8, 8, 20]]}
    expected = [[40, 30, 20, 8, 40], [40, 30, 20, 8, -60], [40, 30, 8, 8, -40]]
    np.testing.assert_allclose(pf.Pipeline(TURN)(sample)["oriented_boxes"], expected, atol=1e-3)


@pytest.mark.parametrize(
    "outline",
    [
        np.array(TRIANGLE),
        np.ravel(TRIANGLE).tolist(),
        [np.ravel(TRIANGLE).tolist(), [1, 1]],
        np.array(TRIANGLE, np.int32)[:, None],
        torch.tensor([TRIANGLE]),
    ],
)
def test_the_usual_forms_are_taken(outline):
    np.testing.assert_array_equal(through([], [outline])["polygons"], [TRIANGLE])


@pytest.mark.parametrize(
    ("polygons", "cause"),
    [
        ([[1, 2, 3, 4, 5, 6, 7]], "shape"),
        ([np.zeros((4, 3))], "shape"),
        ([[(0, 0), (5, np.nan), (5, 5)]], "the point"),
        ([3], "hold a int"),
        (3, "an outline for each object"),
        ([{"size": [2, 2], "counts": [4]}], "has the size"),
    ],
)
def test_other_values_are_refused(polygons, cause):
    with pytest.raises(pf.SampleError, match=cause):
        through([], polygons)


def test_masks_at_a_stride(rng):
    stars = [star(rng) for _ in range(5)]
    out = through(pf.MaskStride(8), stars)
    np.testing.assert_array_equal(out["instance_masks"], [drawn_by_pycocotools([one / 8], 8, 10) for one in stars])

    bitmaps = {"image": IMAGE, "instance_masks": blobs(rng)[None]}
    unchanged = pf.Map(lambda sample, rng: sample)
    out = pf.Pipeline([pf.RandomHorizontalFlip(1), pf.MaskStride(4), unchanged])(bitmaps)
    np.testing.assert_array_equal(out["instance_masks"], bitmaps["instance_masks"][:, :, ::-1][:, 2::4, 2::4])
    with pytest.raises(pf.SampleError, match="MaskStride last"):
        pf.Pipeline([pf.MaskStride(4), unchanged, TURN])(bitmaps)


@pytest.fixture
def coco(tmp_path):
    """Each image has a concave object, one of two overlapping parts, a crowd, and one with no outline."""
    rng = np.random.default_rng(0)
    images = []
    annotations = []
    for number in range(4):
        Image.fromarray(rng.integers(0, 256, IMAGE.shape, np.uint8)).save(tmp_path / f"{number}.png")
        images.append({"id": number, "file_name": f"{number}.png", "height": HEIGHT, "width": WIDTH})
        crowd = blobs(rng)
        outlines = [[star(rng).ravel().tolist() for _ in range(parts)] for parts in (1, 2)]
        masks = [*map(drawn_by_pycocotools, outlines), crowd, crowd]
        outlines += [run_lengths(crowd) | {"counts": run_lengths(crowd)["counts"].decode()}, []]
        for outline, mask in zip(outlines, masks, strict=True):
            box = coco_masks.toBbox(run_lengths(mask)).tolist()
            annotations.append({"image_id": number, "category_id": 1, "bbox": box, "segmentation": outline})
    content = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "thing"}]}
    (tmp_path / "coco.json").write_text(json.dumps(content))
    return pf.Coco(tmp_path, tmp_path / "coco.json")


def first_batch(source, steps, fields=None, **options):
    names = fields and {name: name for name in fields}
    return pf.Loader(source, steps, batch_size=4, seed=3, fields=names, **options).peek()


def test_boxes_do_not_depend_on_what_is_asked_for(coco):
    for steps in ([pf.RandomIoUCrop(), TURN], [pf.RandomCrop(40), pf.Map(lambda sample, rng: sample), TURN]):
        everything = first_batch(coco, steps, ragged="list")
        for fields in (["boxes"], ["boxes", "instance_masks"], ["box_labels"], ["oriented_boxes", "boxes"]):
            batch = first_batch(coco, steps, fields, ragged="list")
            for name in batch.keys() & everything.keys():
                np.testing.assert_equal(batch[name], everything[name])


def test_outlines_survive_maps_packs_sums_and_pickles(coco, tmp_path):
    steps = [pf.RandomCrop(50), TURN]
    fields = ["boxes", "polygons", "instance_masks", "oriented_boxes"]
    expected = first_batch(coco, steps, fields)
    pf.pack(coco, tmp_path / "pack")
    for source in (
        pf.open(tmp_path / "pack"),
        pickle.loads(pickle.dumps(coco)),
        coco.subset([0]) + coco.subset([1, 2, 3]),
    ):
        np.testing.assert_equal(first_batch(source, steps, fields), expected)

    with_outlines = [{"image": IMAGE, "polygons": coco[index]["polygons"][:3], **MADE} for index in range(4)]
    for sample in with_outlines:
        direct = pf.Pipeline([Cut(9, 9, 60, 50), TURN])(sample)
        mapped = pf.Pipeline([Cut(9, 9, 60, 50), pf.Map(lambda sample, rng: sample), TURN])(sample)
        np.testing.assert_allclose(mapped["boxes"], direct["boxes"], atol=1e-3)
        assert (mapped["instance_masks"] != direct["instance_masks"]).sum() < 5


def test_a_map_that_knows_no_outlines_still_works(coco):
    def mirror_and_keep_one(sample, rng):
        kept = {name: sample[name][:1] for name in ("boxes", "box_labels", "iscrowd", "instance_masks")}
        kept["boxes"] = kept["boxes"][:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [WIDTH, 0, WIDTH, 0]
        kept["instance_masks"] = kept["instance_masks"][:, :, ::-1]
        return sample | kept | {"image": sample["image"][:, ::-1]}

    def erase(sample, rng):
        sample["instance_masks"][:] = 0
        return sample

    batch = first_batch(coco, [pf.Map(mirror_and_keep_one), pf.RandomHorizontalFlip(1)])
    np.testing.assert_array_equal(batch["instance_masks"][0], coco[0]["instance_masks"][:1])
    assert batch["polygons"][0][0].shape == (0, 2)
    assert not first_batch(coco, [pf.Map(erase), TURN])["instance_masks"][0].any()
    for function in (mirror_and_keep_one, erase):
        with pytest.raises(pf.SampleError, match="and not 'polygons'"):
            first_batch(coco, pf.Map(function), ["polygons", "instance_masks", "box_labels", "iscrowd"])


def test_other_libraries_transforms_give_their_own_boxes_and_masks(coco):
    class Untranslated(albumentations.HorizontalFlip):
        def apply(self, image, **parameters):
            return image[:, ::-1]

    fields = ["boxes", "instance_masks"]
    for steps in (v2.RandomRotation(40), v2.RandomCrop(30), albumentations.RandomCrop(30, 30), Untranslated(p=1)):
        expected = first_batch(coco, steps, fields, field_kinds={"polygons": "plain"}, workers=0)
        np.testing.assert_equal(first_batch(coco, steps, fields, workers=0), expected)


def test_padded_batches_and_several_crops(coco):
    padded = first_batch(coco, pf.ScaleJitter(50), ragged="pad")
    listed = first_batch(coco, pf.ScaleJitter(50), ragged="list")
    for large, small in zip(padded["instance_masks"], listed["instance_masks"], strict=True):
        assert large.shape[1:] == padded["image"].shape[2:]
        np.testing.assert_array_equal(large[:, : small.shape[1], : small.shape[2]], small)
        assert large.sum() == small.sum()
    crops = first_batch(coco, pf.FiveCrop(40))
    top_left = first_batch(coco, Cut(0, 0, 40, 40))
    for name in ("polygons", "instance_masks"):
        np.testing.assert_equal(crops[name][::5], top_left[name])


def test_any_source_with_polygons_gives_boxes_and_masks():
    source = pf.Arrays(np.zeros((4, HEIGHT, WIDTH, 3), np.uint8), polygons=[[TRIANGLE, ARCH], [], [ARCH], [ARCH]])
    batch = first_batch(source, pf.FilterObjects(min_size=1), ["boxes", "instance_masks"])
    np.testing.assert_array_equal(batch["boxes"][0], [[10, 10, 50, 50], [10, 10, 70, 50]])
    np.testing.assert_array_equal(batch["instance_masks"][2], [drawn_by_pycocotools([ARCH])])
    assert batch["instance_masks"][1].shape == (0, HEIGHT, WIDTH)


@pytest.mark.parametrize(
    ("kind", "row"), [(pf.Yolo, "0 .25 .5 .5 .25 .75 .5 .5 .75"), (Dota, "20 40 40 20 60 40 40 60 car")]
)
def test_turned_rectangles_give_oriented_boxes_and_masks_on_request(kind, row, tmp_path):
    Image.new("RGB", (80, 80)).save(tmp_path / "a.png")
    (tmp_path / "a.txt").write_text(row)
    source = kind(tmp_path)
    assert "instance_masks" not in source[0]
    np.testing.assert_allclose(source[0]["oriented_boxes"], [[40, 40, 800**0.5, 800**0.5, -45]], atol=1e-4)
    masks = first_batch(source, [], ["instance_masks"])["instance_masks"]
    np.testing.assert_array_equal(masks[0], [drawn_by_pycocotools([[20, 40, 40, 20, 60, 40, 40, 60]], 80, 80)])


def test_show_draws_polygons_and_oriented_boxes():
    sample = {"image": np.zeros((100, 100, 3), np.uint8)}
    plain = np.asarray(pf.show(sample))
    for field in (
        {"polygons": [[(20, 20), (60, 60), (20, 60)]]},
        {"oriented_boxes": [[30, 50, 800**0.5, 800**0.5, 45]]},
    ):
        is_drawn = (np.asarray(pf.show(sample | field)) != plain).any(axis=2)
        assert is_drawn[39:42, 39:42].any()
        assert not is_drawn[:15].any()
