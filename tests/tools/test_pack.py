import json
import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from click.testing import CliRunner
from helpers import assert_same, encode, epoch_bytes, photo_like, pillow_pixels, save_jpeg, write
from made_coco import write_coco
from sources.test_shards import assert_same_batches

import pixfeed as pf
from pixfeed.cli.main import main
from pixfeed.decoders.records import INDEX_HIT
from pixfeed.loader.order import Place
from pixfeed.loader.span import planned_span
from pixfeed.sources.archives import pack_format
from pixfeed.tools.packing import writer

FIXTURE = Path(__file__).parent.with_name("pack_v1")


def assert_same_samples(pack, source):
    assert (len(pack), pack.classes, pack.skeleton) == (len(source), source.classes, source.skeleton)
    for index in range(len(source)):
        np.testing.assert_equal(pack[index], source[index])


def test_a_pack_gives_its_sources_batches_and_plain_arrow(folder, tmp_path):
    result = CliRunner().invoke(main, ["pack", str(folder), str(tmp_path / "out")], catch_exceptions=False)
    assert "Pack(30 samples, 3 classes, fields: image label)" in result.output
    assert_same_batches(pf.open(tmp_path / "out"), files := pf.open(folder))
    table = pa.ipc.open_file(tmp_path / "out/00000.arrow").read_all()
    assert (table["image"][4][0].as_py(), table["label"].to_pylist()) == (
        Path(files.name(4)).read_bytes(),
        files.labels().tolist(),
    )
    assert os.fsencode(folder) not in b"".join(file.read_bytes() for file in (tmp_path / "out").iterdir())


@pytest.mark.parametrize("quality", [15, 50, 95])
def test_indexes_are_thinned_to_fit_and_hit_from_the_first_pass(quality, rng, tmp_path):
    options = [{"subsampling": n % 3, "restart_marker_blocks": n % 4 * 3, "orientation": n % 8 + 1} for n in range(24)]
    photos = write(
        tmp_path / "in",
        {f"{n:02}.jpg": save_jpeg(photo_like(rng, 300, 500), quality, **own) for n, own in enumerate(options)},
    )
    pack = pf.pack(photos, tmp_path / "out")
    sizes = [sum(file.stat().st_size for file in place.iterdir()) for place in (pack.path, photos)]
    assert sizes[0] <= 1.08 * sizes[1]
    ours, expected = (
        pf.Loader(source, pf.RandomResizedCrop(20), batch_size=24, repeat=4, seed=0) for source in (pack, photos)
    )
    assert epoch_bytes(ours) == epoch_bytes(expected)
    job = planned_span(ours._spec, ours._spec.order.batches(Place(4, 0), 1)[0], ours._runtime).job
    job.run()
    assert (job.first.inputs.table["index"]["outcome"] == INDEX_HIT).all()


def test_every_kind_of_field(rng, tmp_path):
    images = [rng.random((5 + n, 7, 2), np.float32) for n in range(5)]
    fields = {
        "mask": [image[..., 0] > 0.5 for image in images],
        "note": ["a", None, {"b": [1]}, "é", "e"],
        "pose": rng.random((5, 4, 4)),
    }
    arrays = pf.Arrays(images, rng.random(5), boxes=[[[0, 0, 2, 2]] * n for n in range(5)], **fields)
    for number, source in enumerate((arrays, pf.Coco(*write_coco(tmp_path)), pf.CocoPose(*write_coco(tmp_path)))):
        assert_same_samples(pack := pf.pack(source, tmp_path / f"{number}", shard_bytes=800), source)
        ours, expected = (
            pf.Loader(own, pf.RandomCrop(4), batch_size=4, shuffle=True, seed=0).peek() for own in (pack, source)
        )
        np.testing.assert_equal(ours, expected)


def test_max_side_shrinks_images_and_their_targets(tmp_path):
    source = pf.Coco(*write_coco(tmp_path))
    pack = pf.pack(source, tmp_path / "out", max_side=100)
    assert_same(pack[2]["image"], source[2]["image"])
    small, large = pack[0], source[0]
    assert (small["image"].shape, small["instance_masks"].shape, small["source_size"].tolist()) == (
        (75, 100, 3),
        (5, 75, 100),
        [120, 160],
    )
    np.testing.assert_allclose(small["boxes"], large["boxes"] * 0.625, rtol=1e-6)
    np.testing.assert_allclose(pf.Loader(pack, pf.Resize(150)).peek()["transform"][0], np.diag([1.25, 1.25, 1]))


def test_a_run_that_is_cut_off_is_finished_by_the_next(folder, tmp_path):
    def stop(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pf.pack(folder, tmp_path, shard_bytes=8000, threads=1, progress=stop)
    (tmp_path / ".0.pixfeed-unfinished").write_bytes(b"half a shard")
    written = (tmp_path / "00000.arrow").stat().st_mtime_ns
    with pytest.raises(ValueError, match="unfinished pack"):
        pf.open(tmp_path)
    assert_same_batches(pf.pack(folder, tmp_path), pf.open(folder))
    assert ((tmp_path / "00000.arrow").stat().st_mtime_ns, list(tmp_path.glob(".*"))) == (written, [])


def test_a_folder_that_is_not_its_own_is_left_alone(folder, tmp_path):
    with pytest.raises(FileExistsError, match="not empty and is not a pack"):
        pf.pack(folder, write(tmp_path / "mine", {"00000.arrow": "precious"}))
    pf.pack(folder / "a", tmp_path / "out")
    for source, options in ((folder / "b", {}), (folder / "a", {"max_side": 9})):
        with pytest.raises(FileExistsError, match="other data, or made with other options"):
            pf.pack(source, tmp_path / "out", **options)
    assert (tmp_path / "mine/00000.arrow").read_text() == "precious"


def test_a_bad_file_is_named(rng, tmp_path):
    with pytest.raises(pf.SampleError, match=r"a\.jpg.*truncated"):
        pf.pack(write(tmp_path / "in", {"a.jpg": save_jpeg(photo_like(rng, 64, 64))[:-300]}), tmp_path / "out")


def test_version_1_opens_for_good():
    pack = pf.Pack(FIXTURE)
    files = pa.ipc.open_file(FIXTURE / "00000.arrow").read_all()["image"].to_pylist()
    assert (pack.classes, pack[1]["label"], pack[1]["boxes"].tolist(), pack[0]["mask"].sum()) == (
        ["ant", "bee"],
        0,
        [[1, 2, 9, 8]],
        48,
    )
    for index, file in enumerate(files):
        assert_same(
            pf.Loader(pack.subset([index]), pf.Pad((-20, -9, 0, 0)), layout="NHWC").peek()["image"][0],
            pillow_pixels(file)[9:, 20:],
        )


def with_indexes_apart(pack, folder):
    """A copy of a pack in the older layout, which has a column for each field's indexes."""
    manifest = pack_format.read_manifest(pack.path)
    folder.mkdir()
    for number, shard in enumerate(manifest["shards"]):
        batch = pack_format.read_shard(pack.path / pack_format.shard_name(number))
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        for name in ("image", "mask"):
            index_name = "seek_index" if name == "image" else f"{name}.seek_index"
            columns[name], columns[index_name] = (pc.list_element(batch[name], place) for place in (0, 1))
        file = folder / pack_format.shard_name(number)
        with pa.ipc.new_file(file, pa.record_batch(columns).schema) as stream:
            stream.write_batch(pa.record_batch(columns))
        del shard["skeleton_crc"]
        shard.update(bytes=file.stat().st_size, crc=pack_format.shard_crc(pack_format.read_shard(file)))
    return write(folder, {pack_format.MANIFEST: pack_format.encode_manifest(manifest)})


def test_shards_with_their_indexes_apart_still_open(rng, web, tmp_path):
    for number in range(4):
        mask = encode(rng.integers(0, 4, (200, 300), np.uint8), "PNG")
        write(tmp_path, {f"images/{number}.jpg": save_jpeg(photo_like(rng, 200, 300)), f"masks/{number}.png": mask})
    source = pf.MaskFolder(tmp_path / "images", tmp_path / "masks")
    with_indexes_apart(pf.pack(source, tmp_path / "pairs"), tmp_path / "apart")
    for path in (tmp_path / "apart", f"{web.url}/apart"):
        pack = pf.Pack(path)
        assert_same_samples(pack, source)
        assert pack.locate(np.arange(4)).places["index_size"].all()
        assert pack._shards.field_places["mask"]["index_size"].all()


def test_one_request_fetches_an_image_and_its_index(rng, web, tmp_path):
    write(tmp_path / "in", {f"{n}.jpg": save_jpeg(photo_like(rng, 600, 800), 95) for n in range(6)})
    pf.pack(tmp_path / "in", tmp_path / "out")
    pack = pf.Pack(f"{web.url}/out")
    pack.locate(np.array([5]))
    web.requests.clear()
    stored = pack.locate(np.array([0]))
    assert (len(web.requests), stored.content(0)) == (1, (tmp_path / "in/0.jpg").read_bytes())
    assert stored.places["index_size"][0] > 0


@pytest.mark.parametrize("part", [0, 1])
def test_damage_to_either_half_of_a_pair_is_an_error(part, rng, tmp_path):
    pf.pack(write(tmp_path / "in", {"a.jpg": save_jpeg(photo_like(rng, 300, 500))}), tmp_path / "out")
    data = bytearray((tmp_path / "out/00000.arrow").read_bytes())
    content = pack_format.batch_in(bytes(data))["image"][0][part].as_py()
    data[data.index(content) + len(content) - 9] ^= 1
    write(tmp_path, {"out/00000.arrow": bytes(data)})
    with pytest.raises(pf.SampleError, match="match their checksum"):
        list(pf.Loader(tmp_path / "out"))


def test_a_remote_pack_with_masks_notices_a_damaged_label(web, tmp_path):
    label = np.int64(0x0123456789)
    pf.pack(pf.Arrays(np.zeros((1, 9, 9), np.uint8), [label], mask=np.ones((1, 9, 9), np.uint8)), tmp_path / "out")
    assert pf.Pack(f"{web.url}/out")[0]["label"] == label
    shard = tmp_path / "out/00000.arrow"
    write(tmp_path, {"out/00000.arrow": shard.read_bytes().replace(label.tobytes(), (label + 1).tobytes())})
    with pytest.raises(pf.SampleError, match=r"00000\.arrow is damaged: its checksum"):
        pf.Pack(f"{web.url}/out")[0]


def test_a_newer_version_is_refused_by_name(tmp_path):
    (tmp_path / "pixfeed-pack.json").write_text(json.dumps({"version": 4}))
    with pytest.raises(ValueError, match="pack of version 4"):
        pf.open(tmp_path)


@pytest.mark.parametrize("column", ["image", "seek_index", "label"])
def test_damage_is_an_error(column, tmp_path):
    shard = Path(shutil.copytree(FIXTURE, tmp_path / "copy")) / "00000.arrow"
    data = bytearray(shard.read_bytes())
    data[data.index(pa.ipc.open_file(shard).get_batch(0)[column].buffers()[-1]) + 8] ^= 1
    shard.write_bytes(data)
    with pytest.raises(pf.SampleError, match=r"00000\.arrow.*damaged"):
        list(pf.Loader(shard.parent))


def test_a_pack_of_version_1_is_not_taken_for_one_with_another_mode(folder, tmp_path):
    pf.pack(folder, tmp_path)
    manifest = pack_format.read_manifest(tmp_path)
    del manifest["decoding"]
    writer._write_manifest(writer.LocalFolder(tmp_path), manifest | {"version": 1})
    assert len(pf.pack(folder, tmp_path)) == 30
    with pytest.raises(FileExistsError, match="made with other options"):
        pf.pack(folder, tmp_path, mode="L")
