import struct
import zlib

import numpy as np
import pytest
from data.scenes import put, put_image, quiet
from PIL import Image, ImageOps

from acclimate.data import probing
from acclimate.data.images import UnreadableImageError, decode
from acclimate.data.reading import read_images
from acclimate.errors import InputError

RAMP = np.tile(np.arange(256, dtype=np.uint8), (8, 1))
RAMP_RGB = np.dstack([RAMP] * 3)


def png(width, height, depth, colour_type, rows=b""):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def rgb16_tiff(pixels, deflate):
    body = pixels.astype("<u2").tobytes()
    body = zlib.compress(body) if deflate else body
    height, width, _ = pixels.shape
    tags = {256: width, 257: height, 258: 16, 259: 8 if deflate else 1, 262: 2, 273: 122, 277: 3, 278: height}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in (tags | {279: len(body)}).items())
    return b"II*\0" + struct.pack("<IH", 8, 9) + entries + bytes(4) + body


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("L", "png"), ("LA", "png"), ("P", "png"), ("RGBA", "webp"), ("RGB", "bmp"), ("CMYK", "jpg"), ("CMYK", "tif")],
)
def test_every_mode_gives_the_same_picture(tmp_path, mode, suffix):
    Image.fromarray(RAMP).convert(mode).save(tmp_path / f"a.{suffix}", quality=100 if suffix != "tif" else None)
    image = decode(tmp_path / f"a.{suffix}")
    assert image.mode == "RGB"
    np.testing.assert_allclose(np.asarray(image), RAMP_RGB, atol=2)


@pytest.mark.parametrize(("dtype", "suffix"), [("<u2", "png"), (">u2", "tif"), ("i4", "tif"), ("f4", "tif")])
def test_deep_images_keep_their_contrast_from_files_and_arrays(tmp_path, dtype, suffix):
    deep = (7000 + 4 * RAMP.astype(int)).astype(dtype)
    Image.fromarray(deep).save(tmp_path / f"a.{suffix}")
    for source in (tmp_path / f"a.{suffix}", deep, deep[..., None]):
        np.testing.assert_array_equal(decode(source), RAMP_RGB)


@pytest.mark.parametrize("container", ["png", "tiff", "deflated tiff"])
def test_twelve_bit_colour_keeps_its_low_bytes(tmp_path, container):
    colours = np.dstack([RAMP, RAMP[:, ::-1], RAMP // 2])
    deep = colours.astype(np.uint16) * 3
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in deep)
    file = put(
        tmp_path / "a", png(256, 8, 16, 2, rows) if container == "png" else rgb16_tiff(deep, container != "tiff")
    )
    np.testing.assert_array_equal(decode(file), colours)
    with Image.open(file) as opened:
        np.testing.assert_array_equal(decode(opened), colours)


def test_stuck_and_undefined_pixels_do_not_flatten_a_deep_image():
    deep = 7000 + np.tile(RAMP, (4, 1)).astype(np.float32)
    deep[0, :4] = 0, 65535, np.nan, -3e38
    assert np.ptp(np.asarray(decode(deep))[1:]) > 80
    assert not np.asarray(decode(np.full((4, 4), 900, np.uint16))).any()


def test_fully_transparent_pixels_are_gray():
    pixels = np.zeros((1, 2, 4), np.uint8)
    pixels[0, 1, 3] = 255
    assert np.asarray(decode(pixels)).tolist() == [[[128] * 3, [0] * 3]]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_turns_are_applied_once_and_match_the_listed_size(tmp_path, orientation, suffix):
    file = put_image(tmp_path / f"a.{suffix}", (12, 8), orientation)
    with Image.open(file) as opened:
        expected = np.asarray(ImageOps.exif_transpose(opened))
    with Image.open(file) as opened:
        for source in (file, opened, decode(file)):
            np.testing.assert_array_equal(decode(source), expected)
    for probe in (probing.ImageProbe(), probing.ImageProbe(sizes_only=True)):
        assert read_images(file, quiet, probe).sizes.tolist() == [[12, 8] if orientation >= 5 else [8, 12]]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "bmp"])
def test_a_file_cut_short_is_found_before_it_is_needed(tmp_path, suffix):
    file = put_image(tmp_path / f"a.{suffix}")
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 3 // 4])
    for attempt in (decode, lambda path: read_images(path, quiet)):
        with pytest.raises(InputError, match=f"a.{suffix}"):
            attempt(file)


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize("side", [21_000, 60_000])
def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path, side):
    put_image(tmp_path / "a.jpg")
    put(tmp_path / "huge.png", png(side, side, 8, 0))
    with pytest.raises(InputError, match=r"huge\.png.*400 megapixels"):
        read_images(tmp_path, quiet)


def test_an_aerial_image_is_within_the_limit(tmp_path):
    file = put(tmp_path / "a.png", png(16_000, 12_000, 1, 0, bytes(2001 * 12_000)))
    assert read_images(file, quiet).sizes.tolist() == [[12_000, 16_000]]


def test_an_array_with_channels_first_is_refused():
    with pytest.raises(InputError, match="channels last"):
        decode(np.zeros((3, 32, 32), np.uint8))


@pytest.mark.parametrize(
    ("name", "size", "reduce_by", "expected"),
    [
        ("a.jpg", (64, 32), 7.9, (8, 16)),
        ("a.jpg", (64, 34), 8, (17, 32)),
        ("a.jpg", (64, 33), 8, (33, 64)),
        ("a.png", (64, 32), 8, (32, 64)),
    ],
)
def test_only_a_jpeg_is_reduced_and_only_by_a_factor_of_both_sides(tmp_path, name, size, reduce_by, expected):
    assert decode(put_image(tmp_path / name, size, orientation=6), reduce_by).size == expected


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_large_jpeg_passes_the_check_exactly_if_it_decodes(tmp_path, options):
    random, file = np.random.default_rng(0), tmp_path / "a.jpg"
    Image.fromarray(random.integers(0, 256, (192, 192, 3), np.uint8)).save(file, quality=97, **options)
    sound = file.read_bytes()
    assert len(sound) > probing._SMALL_JPEG_BYTES
    contents = [sound, sound + b"appended", sound[:-2], sound[:-900], sound[:-900] + bytes(900)]
    for place in (*random.integers(2, 620, 25), *random.integers(620, len(sound), 15)):  # In the tables, and after.
        contents += [sound[:place] + damage + sound[place + 2 :] for damage in (random.bytes(2), b"\xff\xc4")]
    verdicts = []
    for content in contents:
        probe = probing.ImageProbe()
        probe.visit([put(file, content)])
        try:
            decoded = decode(file).size[::-1]
        except UnreadableImageError:
            decoded = None
        assert decoded == (probe.facts[file][:2] if probe.facts else None)
        verdicts.append(decoded is not None)
    assert verdicts[0] and not verdicts[3]
