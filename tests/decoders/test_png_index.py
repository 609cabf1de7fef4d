"""A PNG's seek index: alone, in a loader's cache, and in a pack. It never changes a byte or an error."""

import json
import zlib

import numpy as np
import pytest
from helpers import assert_same, encode, photo_like, save_jpeg, write
from native_png import NativePng, forged
from png_writer import large_png, png_of

import pixfeed as pf
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.png.index import Entry
from pixfeed.decoders.records import INDEX_HIT, INDEX_STALE, INDEX_WRITTEN
from pixfeed.native.picture import BAD_CRC, DONE, FOREIGN
from pixfeed.sources.archives import pack_format

FIELDS = ("image", "high", "mask")


def test_any_window_of_any_file_is_libpngs(rng):
    entry_counts = []
    for _ in range(60):
        data, expected = large_png(rng)
        file = NativePng(data)
        for outcome in [INDEX_WRITTEN, *[INDEX_HIT] * 8]:
            top, left, bottom, right = window = file.random_window(rng)
            assert_same(file.decode(window)[1], expected[top:bottom, left:right])
            assert file.index_outcome == outcome
        assert len(file.record) < 0.15 * len(data)
        entry_counts.append(len(file.entry_offsets(file.record)))
    assert np.median(entry_counts) >= 2


def test_a_mask_can_afford_entries(rng):
    y, x = np.indices((1024, 2048))
    mask = ((np.sin(x / 90 + np.sin(y / 70)) + np.cos(y / 130) + 2) * 4).astype(np.uint8)
    file = NativePng(encode(mask, "PNG"))
    file.decode()
    assert len(file.entry_offsets(file.record)) >= 8
    assert_same(file.decode((900, 5, 1000, 99))[1][..., 0], mask[900:1000, 5:99])


def test_another_files_record_is_stale(rng):
    first = NativePng(large_png(rng)[0])
    first.decode()
    data, expected = large_png(rng)
    second = NativePng(data)
    second.record = first.record
    assert_same(second.decode()[1], expected)
    assert second.index_outcome == INDEX_STALE


@pytest.mark.parametrize("field", Entry.dtype.names)
def test_an_entry_with_a_number_out_of_range_is_not_followed(field, rng):
    pixels = photo_like(rng, 600, 300)
    file = NativePng(encode(pixels, "PNG"))
    file.decode()
    sound = file.record
    offset = file.entry_offsets(sound)[-1]
    for number in [-1, -1000, 1 << 31, *(sign << bits for sign in (-1, 1) for bits in (40, 54, 58, 62)), -(1 << 63)]:
        record = bytearray(sound)
        np.frombuffer(record, Entry.dtype, 1, offset)[field] = number
        file.record = forged(record, sound)
        status, decoded = file.decode((590, 0, 600, 300))
        assert file.index_outcome == INDEX_HIT
        if status == DONE:
            assert_same(decoded, pixels[590:])
        else:
            assert status == FOREIGN


@pytest.mark.parametrize("damage", ["crc", "adler", "filter", "short", "long", "cut"])
def test_damage_below_the_window_is_found_and_earns_no_record(damage, rng):
    rows = rng.integers(0, 5, (300, 401), np.uint8)
    rows[-1, 0] = 5 if damage == "filter" else 0
    stream = zlib.compress({"short": rows.tobytes()[:-1], "long": rows.tobytes() + b"0"}.get(damage, rows))
    stream = {"adler": stream[:-1] + bytes([stream[-1] ^ 1]), "cut": stream[:-4]}.get(damage, stream)
    data = bytearray(png_of(stream, 400, 300))
    data[-99] ^= damage == "crc"
    file = NativePng(bytes(data))
    assert file.decode((0, 0, 1, 1))[0] == (BAD_CRC if damage == "crc" else FOREIGN)
    assert not file.record


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """Small photos, each with one of twice the size and a mask; the last of the larger is a JPEG."""
    rng = np.random.default_rng(0)
    files = {}
    for number in range(4):
        high = photo_like(rng, 600, 320)
        files[f"low/{number}.png"] = encode(high[::2, ::2], "PNG")
        if number == 3:
            files[f"high/{number}.jpg"] = save_jpeg(high)
        else:
            files[f"high/{number}.png"] = encode(high, "PNG")
        files[f"mask/{number}.png"] = encode(high[..., 0] // 32, "PNG")
    root = write(tmp_path_factory.mktemp("scenes"), files)
    return pf.Paired(root / "low", high=root / "high", mask=root / "mask")


def outcomes_of_passes(source, monkeypatch, **options):
    """Three passes' batches, and what the decoders did with the index of each file."""
    all_inputs = []
    link_decoders = Inputs.link_decoders
    with monkeypatch.context() as patch:
        patch.setattr(Inputs, "link_decoders", lambda self, **kw: all_inputs.append(self) or link_decoders(self, **kw))
        loader = pf.Loader(source, pf.RandomCrop(24), batch_size=4, seed=0, fields=FIELDS, threads=1, **options)
        batches = [batch for _ in range(6) for batch in loader]
    return batches, np.concatenate([inputs.table["index"]["outcome"] for inputs in all_inputs])


def test_a_cache_and_a_pack_index_images_partners_and_masks(scenes, tmp_path, monkeypatch):
    expected, outcomes = outcomes_of_passes(scenes, monkeypatch, cache=None)
    assert not outcomes.any()

    batches, outcomes = outcomes_of_passes(scenes, monkeypatch, cache="index")
    np.testing.assert_equal(batches, expected)
    assert np.count_nonzero(outcomes == INDEX_HIT) > 3 * 2 * len(scenes)  # three passes, of more than two fields

    batches, outcomes = outcomes_of_passes(pf.pack(scenes, tmp_path), monkeypatch, cache=None)
    np.testing.assert_equal(batches, expected)
    assert np.count_nonzero(outcomes == INDEX_HIT) >= 6 * 3 * len(scenes)


def test_a_pack_that_was_begun_with_no_indexes_for_its_fields_is_finished_so(scenes, tmp_path):
    pf.pack(scenes, tmp_path / "new")
    manifest = json.loads((tmp_path / "new" / pack_format.MANIFEST).read_text())
    del manifest["shards"], manifest["fields"]["high"]["has_index"]
    manifest["fields"]["mask"] = {"form": "arrays", "dtype": "uint8", "is_lazy": False}
    write(tmp_path / "old", {pack_format.MANIFEST: pack_format.encode_manifest(manifest)})
    np.testing.assert_equal(list(pf.pack(scenes, tmp_path / "old")), list(scenes))


@pytest.mark.parametrize("field", ["image", "after"])
def test_packing_names_a_damaged_png(field, rng, tmp_path):
    sound = encode(photo_like(rng, 90, 90), "PNG")
    write(tmp_path, {"image/a.png": sound, "after/a.png": sound} | {f"{field}/a.png": sound[:-99] + b"?" + sound[-98:]})
    with pytest.raises(pf.SampleError, match=f"a.png.*{'its after: ' * (field == 'after')}the PNG is damaged"):
        pf.pack(pf.Paired(tmp_path / "image", after=tmp_path / "after"), tmp_path / "pack")


def test_a_file_that_is_replaced_is_indexed_again(rng, tmp_path):
    versions = [photo_like(rng, 300, 200) for _ in range(2)]
    write(tmp_path, {"a.png": encode(versions[0], "PNG", compress_level=0)})
    loader = pf.Loader(tmp_path, pf.CenterCrop(20), batch_size=1, cache="index", repeat=20)
    for pixels in versions:
        write(tmp_path, {"new": encode(pixels, "PNG", compress_level=0)})  # so that both have the same length
        (tmp_path / "new").replace(tmp_path / "a.png")
        *_, last = loader
        assert_same(last["image"][0], pixels[140:160, 90:110].transpose(2, 0, 1))
