"""Pose maps and the person crop. Points here are pixel numbers, as in the original, and gain 0.5."""

import numpy as np
import pytest
from caffe_writer import coco_records, datum, pose_planes, write_database
from helpers import assert_same, assert_same_distribution, photo_like, pillow_pixels
from made_coco import write_coco

import pixfeed as pf

BLANK = np.zeros((368, 368, 3), np.uint8)
LIMBS = [(1, 8), (8, 9), (9, 10), (1, 11), (11, 12), (12, 13), (1, 2), (2, 3), (3, 4), (2, 16)]
LIMBS += [(1, 5), (5, 6), (6, 7), (5, 17), (1, 0), (0, 14), (0, 15), (14, 16), (15, 17)]


def maps(people, steps=(), mask=None, count=18, image=BLANK, **options):
    """`people` are {joint: (x, y)}."""
    keypoints = np.zeros((len(people), count, 3))
    for own, joints in zip(keypoints, people, strict=True):
        for joint, (x, y, *visibility) in joints.items():
            own[joint] = x + 0.5, y + 0.5, *(visibility or [2])
    sample = {"image": image, "keypoints": keypoints} | ({} if mask is None else {"mask": mask})
    return pf.Pipeline([*steps, pf.PoseTargets(**options)])(sample, 0)


@pytest.mark.parametrize(
    ("joints", "cells", "total", "values"),
    [
        (
            [(83.5, 43.5)],
            21,
            4.76423,
            {(5, 10): 1, (5, 11): 0.520450, (6, 11): 0.270868, (5, 12): 0.073370, (6, 12): 0.038185, (7, 12): 0},
        ),
        ([(100, 60)], 21, 4.76308, {(7, 12): 0.994911, (7, 13): 0.561844, (7, 11): 0.477211}),
        ([(83.5, 43.5), (91.5, 43.5)], 26, 8.48757, {(5, 10): 1, (5, 11): 1, (4, 10): 0.791318}),
        ([(-5, 43.5)], 8, 1.17349, {(5, 0): 0.478430, (5, 1): 0.062159}),
    ],
)
def test_the_originals_heatmaps(joints, cells, total, values):
    label = maps([{3: joint} for joint in joints], rules="caffe")["label"]
    heatmap = label[95 + 3]
    assert (label.shape, np.count_nonzero(heatmap)) == ((114, 46, 46), cells)
    np.testing.assert_allclose(
        [heatmap.sum(), *(heatmap[cell] for cell in values)], [total, *values.values()], atol=1e-5
    )
    assert_same(label[113], 1 - heatmap)
    assert (label[:57] == 1).all()


def field_of(limbs, **options):
    return maps([{1: start, 8: stop} for start, stop in limbs], **options)["pafs"][:2]


def block(rows, columns, vector):
    field = np.zeros((2, 46, 46), np.float32)
    field[:, rows[0] : rows[1] + 1, columns[0] : columns[1] + 1] = np.reshape(vector, (2, 1, 1))
    return field


def test_the_originals_limbs():
    level, upright = ((80, 80), (160, 80)), ((120, 40), (120, 120))
    assert_same(field_of([level], rules="caffe"), block((9, 10), (9, 20), (1, 0)))
    assert_same(field_of([level[::-1]], rules="caffe"), block((9, 10), (9, 20), (-1, 0)))
    assert_same(field_of([((83.5, 83.5), (163.5, 83.5))], rules="caffe"), block((10, 10), (9, 20), (1, 0)))
    assert_same(field_of([((84, 80), (156, 80))], rules="caffe"), block((9, 10), (10, 20), (1, 0)))
    slanted = field_of([((80, 80), (104, 112))], rules="caffe")
    assert np.count_nonzero(slanted[0]) == 15
    np.testing.assert_allclose(slanted[:, [11, 13], [12, 11]].T, [(0.6, 0.8)] * 2)
    crossed = field_of([level, upright], rules="caffe")
    assert np.count_nonzero(crossed.any(axis=0)) == 44
    assert crossed[:, 9:11, 14:16].reshape(2, 4).T.tolist() == [[0, 1]] * 4
    assert not field_of([((80, 80), (80, 80))], rules="caffe").any()


def test_the_default_rules_mend_the_originals_quirks():
    assert_same(field_of([((83.5, 83.5), (163.5, 83.5))]), block((9, 11), (10, 20), (1, 0)))
    assert field_of([((80, 80), (160, 80)), ((120, 40), (120, 120))])[:, 9, 14].tolist() == [0.5, 0.5]
    assert maps([{0: (83.5, 43.5)}, {0: (91.5, 43.5)}])["heatmaps"][0, 4, 10] == pytest.approx(0.520450, abs=1e-5)
    for edge, averaged, bicubic in ((11, 159, 255), (12, 128, 128), (13, 96, 0)):
        mask = np.tile(np.where(np.arange(368) >= edge, 255, 0).astype(np.uint8), (368, 1))
        np.testing.assert_allclose(maps([], mask=mask)["weights"][:, :, 1] * 255, averaged, atol=0.51)
        np.testing.assert_allclose(maps([], mask=mask.T, rules="caffe")["weights"][:, 1] * 255, bicubic, atol=1e-4)


def test_a_joint_that_the_data_set_lacks_has_no_weight():
    lacking = [{9: (0, 0, -1), 8: (50, 50)}]
    assert np.flatnonzero(maps(lacking)["weights"].max(axis=(1, 2)) == 0).tolist() == [2, 3, 4, 5, 38 + 9]
    assert np.flatnonzero(maps(lacking, rules="caffe")["weights"].max(axis=(1, 2)) == 0).tolist() == [9]


@pytest.mark.parametrize(("stride", "sigma"), [(8, 7), (4, 2), (3, 5)])
def test_random_people_against_numpy(stride, sigma, rng):
    points, seen = rng.uniform(-20, 130, (5, 18, 2)), rng.random((5, 18)) < 0.8
    mask = photo_like(rng, 100, 123)[..., 0]
    people = [{j: own[j] for j in np.flatnonzero(labelled)} for own, labelled in zip(points, seen, strict=True)]
    out = maps(people, mask=mask, image=mask, stride=stride, sigma=sigma)
    rows, columns = 100 // stride, 123 // stride
    cells = np.dstack(np.meshgrid(np.arange(columns), np.arange(rows))) * stride + (stride - 1) / 2
    exponents = ((cells - points[:, :, None, None]) ** 2).sum(axis=-1) / (2 * sigma**2)
    heatmaps = (np.exp(-exponents) * (exponents <= 4.6052) * seen[..., None, None]).max(axis=0)
    np.testing.assert_allclose(out["heatmaps"], [*heatmaps, 1 - heatmaps.max(axis=0)], atol=1e-6)
    for field, (start, stop) in zip(out["pafs"].reshape(19, 2, rows, columns), LIMBS, strict=True):
        total, count = np.zeros((2, rows, columns)), np.zeros((rows, columns))
        for own in points[seen[:, start] & seen[:, stop]]:
            length = np.linalg.norm(own[stop] - own[start])
            x, y = unit = (own[stop] - own[start]) / length
            along, across = (cells - own[start]) @ unit, (cells - own[start]) @ (y, -x)
            covered = (abs(across) <= stride) & (along >= 0) & (along <= length)
            total, count = total + unit[:, None, None] * covered, count + covered
        np.testing.assert_allclose(field, total / count.clip(1), atol=1e-6)
    shrunk = mask[: rows * stride, : columns * stride].reshape(rows, stride, columns, stride).mean(axis=(1, 3)) / 255
    np.testing.assert_allclose(out["weights"], [shrunk] * 57, atol=1e-6)


def test_a_heatmap_is_not_rounded():
    sample = {"image": BLANK, "keypoints": [[[101.3, 57.8, 1], [50, 50, 0]]]}
    heatmap, unlabelled, _ = pf.Pipeline(pf.PoseTargets(stride=4, sigma=2))(sample)["heatmaps"]
    centre = [(heatmap * (axis + 0.5) * 4).sum() / heatmap.sum() for axis in np.indices(heatmap.shape)[::-1]]
    np.testing.assert_allclose(centre, [101.3, 57.8], atol=0.1)
    assert not unlabelled.any()


def peaks(heatmaps, stride=8):
    return {
        j: tuple(stride * np.argwhere(m == m.max())[0, ::-1] + (stride - 1) / 2)
        for j, m in enumerate(heatmaps[:-1])
        if m.any()
    }


def test_joints_are_reordered_and_swap_under_a_flip():
    coco = [{1: (59.5, 11.5), 5: (99.5, 51.5), 6: (19.5, 51.5)}]
    assert peaks(maps(coco, count=17)["heatmaps"]) == {
        15: (59.5, 11.5),
        5: (99.5, 51.5),
        2: (19.5, 51.5),
        1: (59.5, 51.5),
    }
    flipped = maps(coco, [pf.RandomHorizontalFlip(1)], count=17)["heatmaps"]
    assert peaks(flipped) == {14: (307.5, 11.5), 2: (267.5, 51.5), 5: (347.5, 51.5), 1: (307.5, 51.5)}
    mpii = maps([{9: (3.5, 3.5), 0: (11.5, 3.5), 6: (19.5, 83.5), 7: (19.5, 3.5)}], count=16, rules="caffe")
    assert peaks(mpii["heatmaps"]) == {0: (3.5, 3.5), 10: (11.5, 3.5), 14: (19.5, 43.5)}
    assert_same(mpii["label"][72:], mpii["heatmaps"])
    own = maps([{0: (3.5, 3.5), 2: (43.5, 3.5)}], count=3, skeleton=pf.Skeleton([], [(2, 0)]))
    assert (own["heatmaps"].shape, own["pafs"][:, 0, 2].tolist()) == ((4, 46, 46), [-1, 0])


def test_a_person_just_outside_the_crop_still_paints():
    out = maps([{0: (95, 143.5)}], [pf.Pad((-100, -100, 0, 0))])
    assert len(out["keypoints"]) == 0
    assert out["heatmaps"][0, 5, 0] == pytest.approx(0.478430, abs=1e-5)
    assert not maps([{0: (50, 143.5)}], [pf.Pad((-100, 0, 0, 0)), pf.Pad((100, 0, 0, 0))])["heatmaps"][0].any()


def test_caffes_rules_give_bgr(rng):
    image, normalize = photo_like(rng, 24, 40), pf.Normalize((0.1, 0.5, 0.9), (1, 2, 3))
    expected = pf.Pipeline(normalize)(image)[..., ::-1]
    for pixels in (image, np.moveaxis(np.moveaxis(image, 2, 0).copy(), 0, 2)):
        assert_same(maps([], [normalize], image=pixels, rules="caffe")["image"], expected)


def test_the_four_channel_form():
    keypoints = np.zeros((2, 16, 3))
    keypoints[:, 9] = [(44, 44, 2), (204, 44, 2)]
    sample = {"image": BLANK, "keypoints": keypoints, "person_center": (100.5, 60.5), "person_height": 50}
    out = pf.Pipeline(pf.PoseTargets(rules="caffe", form="cpm"))(sample)
    assert out["label"].shape == (30, 46, 46)
    assert out["label"][[0, 15], 5][:, [5, 25]].tolist() == [[1, 0], [1, 1]]
    np.testing.assert_allclose(out["center_map"][0, 60, [100, 121, 164]], [1, np.exp(-0.5), 0])


def test_the_person_crop(rng):
    count, centre, height = 2000, np.array([300.0, 200.0]), 90.0
    source = pf.Arrays(
        np.zeros((count, 1, 1), np.uint8), person_center=[centre] * count, person_height=[height] * count
    )
    names = ("transform", "person_center", "person_height")
    transforms, centres, heights = pf.Loader(source, pf.PersonCrop(), batch_size=count, fields=names).peek()
    np.testing.assert_allclose(centres, (transforms @ [*centre, 1])[:, :2], atol=1e-3)
    assert_same_distribution(heights, 220.8 * rng.uniform(0.5, 1.1, count))
    assert_same_distribution(centres.ravel(), 184 + rng.uniform(-40, 40, count))
    assert_same_distribution(
        np.degrees(np.arctan2(transforms[:, 0, 1], transforms[:, 0, 0])), rng.uniform(-40, 40, count)
    )
    sample = {"image": BLANK, "boxes": [[10, 20, 30, 60]], "keypoints": [[[20, 20, 2]]]}
    out = pf.Pipeline(pf.PersonCrop(100, (1, 1), (90, 90), 0))(sample)
    assert (out["boxes"].tolist(), out["keypoints"].tolist(), out["image"][99, 0, 0]) == (
        [[20, 35, 80, 65]],
        [[[20, 50, 2]]],
        128,
    )


def test_a_heatmap_peaks_where_its_joint_is_in_the_output(rng):
    y, x = np.mgrid[:300, :400] + 0.5
    for seed in range(20):
        point = rng.uniform(130, 170, 2)
        image = np.exp(-((x - point[0]) ** 2 + (y - point[1]) ** 2) / 30) * 100 + 128
        keypoints = np.zeros((1, 17, 3))
        keypoints[0, 0] = *point, 2
        sample = {
            "image": image.astype(np.uint8),
            "keypoints": keypoints,
            "person_center": (150, 150),
            "person_height": 140,
        }
        out = pf.Pipeline(pf.recipes.openpose())(sample, seed)
        blob, peak = (
            np.array([(w * (a + 0.5)).sum() / w.sum() for a in np.indices(w.shape)])
            for w in (out["image"][..., 0], out["heatmaps"][0])
        )
        np.testing.assert_allclose(peak * 8, blob, atol=0.3)


def assert_same_samples(images, annotations, tmp_path):
    direct = pf.CocoPose(images, annotations, mask_all=True)
    write_database(tmp_path / "db", coco_records(annotations, lambda name: pillow_pixels((images / name).read_bytes())))
    stored = pf.open(tmp_path / "db", mask_all=True)
    assert len(direct) == len(stored) > 3
    for steps in ([], pf.recipes.openpose(), pf.recipes.openpose(rules="caffe", train=False)):
        for ours, theirs in zip(
            *(pf.Loader(s, steps, batch_size=1 + 2 * bool(steps), seed=0) for s in (direct, stored)), strict=True
        ):
            for name, column in theirs.items():
                for one, other in zip(ours[name], column, strict=True):
                    assert_same(one, other)


def test_coco_and_its_database_give_the_same_samples(tmp_path):
    assert_same_samples(*write_coco(tmp_path), tmp_path)


def test_real_coco_and_its_database_give_the_same_samples(real_data, tmp_path):
    assert_same_samples(
        real_data / "coco/val2017", real_data / "coco/annotations/person_keypoints_val2017.json", tmp_path
    )


def test_the_recipes_batches(tmp_path):
    source = pf.CocoPose(*write_coco(tmp_path))
    batch = pf.Loader(source, pf.recipes.openpose(), batch_size=3, to="torch", seed=0).peek()
    shapes = {name: tuple(batch[name].shape[1:]) for name in ("image", "heatmaps", "pafs", "weights")}
    assert shapes == {"image": (3, 368, 368), "heatmaps": (19, 46, 46), "pafs": (38, 46, 46), "weights": (57, 46, 46)}
    assert -0.5 <= batch["image"].min() < batch["image"].max() <= 127 / 256
    assert batch["weights"].min() == 0
    [weights] = pf.Loader(
        source, pf.recipes.openpose(), batch_size=3, fields=("weights",), layout="NHWC", seed=0
    ).peek()
    assert_same(weights, batch["weights"].permute(0, 2, 3, 1).numpy())


def person(count=16):
    joints = np.tile([30.0, 20.0, 1], (count, 1))
    joints[:5] = [(11, 21, 0), (12, 22, 2), (13, 23, 3), (0, 0, 1), (61, 5, 1)]
    return (31, 41), 0.25, joints


@pytest.mark.parametrize("mask_count", [0, 1])
def test_mpii_records(mask_count, rng, tmp_path):
    image = photo_like(rng, 50, 60)
    planes = pose_planes(image, [person(), person()], [image[..., 0]] * mask_count, "MPI")
    sample = pf.CpmLmdb(write_database(tmp_path, [datum(planes)]))[0]
    assert_same(sample["image"], image)
    assert sample["keypoints"][0, :6].tolist() == [
        [10.5, 20.5, 1],
        [0, 0, 0],
        [0, 0, -1],
        [0, 0, 0],
        [0, 0, 0],
        [29.5, 19.5, 2],
    ]
    assert sample["keypoints"][1, 2].tolist() == [0, 0, 0]
    assert (sample["person_center"].tolist(), sample["person_height"]) == ([30.5, 40.5], 92)
    assert ("mask" in sample) == mask_count
    assert pf.Loader(tmp_path, pf.recipes.openpose(rules="caffe")).peek()["label"].shape == (1, 88, 46, 46)


@pytest.mark.parametrize(
    ("row", "column", "value", "message"),
    [
        (1, 0, np.float32(51), "say that the image is 51 x 60"),
        (1, 4, np.float32("nan"), "say that the image is 50 x nan"),
        (2, 1, np.uint8(200), "201 people with 17 joints need 809 x 800"),
        (4, 0, np.float32(0), "the scale 0"),
        (5, 8, np.float32("inf"), "not finite"),
        (7, 0, np.float32(9), "codes not 0 to 3"),
    ],
)
def test_a_wrong_record_is_named(row, column, value, message, rng, tmp_path):
    good = pose_planes(photo_like(rng, 50, 60), [person(17)], [0, 0])
    bad = good.copy()
    bad[3, row, column : column + value.nbytes] = list(value.tobytes())
    loader = pf.Loader(write_database(tmp_path, [datum(good), datum(bad)]), pf.recipes.openpose())
    assert loader.state_dict()["samples"] == 2
    with pytest.raises(pf.SampleError, match=f"0000001.*{message}"):
        list(loader)
