"""A TIFF file gives its true colours, or an error that names it."""

import struct

import numpy as np
import pytest

import xsampler as xs

pytest.importorskip("cv2")
Image = pytest.importorskip("PIL.Image")

PIXELS = np.random.RandomState(0).randint(0, 256, (5, 7, 4)).astype(np.uint8)
PIXELS[0, :2, 3] = 0, 255


def loaded(folder):
    return xs.ImageFolder(folder)[0][0].tolist()


def as_pil_gives(path):
    with open(path, "rb") as file:
        return np.array(Image.open(file).convert("RGB")).tolist()


def write_by_hand(path, order, big, bits, alpha, pixels=PIXELS, more=()):
    """PIL writes neither all byte orders, nor 16-bit colours, nor every kind of alpha."""
    data = (pixels.astype(np.uint32) * ((2**bits - 1) // 255)).astype(f"{order}u{bits // 8}").tobytes()
    tags = {256: 7, 257: 5, 258: bits, 259: 1, 262: 2, 273: 16, 277: 4, 278: 5, 279: len(data), 338: alpha}
    tags = {tag: value for tag, value in sorted({**tags, **dict(more)}.items()) if value is not None}
    numbers = (43, 8, 0) if big else (42,)
    head = struct.pack(
        order + ("2sHHHQ" if big else "2sHI8x"), b"II" if order == "<" else b"MM", *numbers, 16 + len(data)
    )
    entries = (struct.pack(order + ("HHQH6x" if big else "HHIH2x"), tag, 3, 1, value) for tag, value in tags.items())
    path.write_bytes(head + data + struct.pack(order + ("Q" if big else "H"), len(tags)) + b"".join(entries) + bytes(8))


@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
def test_alpha_does_not_darken_the_colours(compression, tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "x.tif", compression=compression)
    assert loaded(tmp_path) == PIXELS[..., :3].tolist()


@pytest.mark.parametrize(("order", "big"), [("<", False), (">", False), ("<", True)])
@pytest.mark.parametrize("bits", [8, 16])
def test_every_layout_of_the_file_is_understood(order, big, bits, tmp_path):
    write_by_hand(tmp_path / "x.tif", order, big, bits, alpha=2)
    assert loaded(tmp_path) == PIXELS[..., :3].tolist()


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("bits", [8, 16])
def test_grey_keeps_its_top_8_bits(order, bits, tmp_path):
    write_by_hand(tmp_path / "x.tif", order, False, bits, None, PIXELS[..., 0], {262: 1, 277: 1})
    assert loaded(tmp_path) == PIXELS[..., [0, 0, 0]].tolist()


@pytest.mark.parametrize("bits", [8, 16])
def test_zero_may_mean_white(bits, tmp_path):
    write_by_hand(tmp_path / "x.tif", "<", False, bits, None, PIXELS[..., 0], {262: 0, 277: 1})
    assert loaded(tmp_path) == (255 - PIXELS[..., [0, 0, 0]]).tolist()


@pytest.mark.parametrize(
    ("bits", "tags"),
    [(8, {339: 2}), (16, {339: 2}), (32, {}), (32, {339: 3}), (16, {262: 2, 277: 3, 284: 2})],
    ids=["signed", "signed 16", "32 bits", "float", "planes"],
)
def test_a_kind_that_would_give_wrong_pixels_is_an_error(bits, tags, tmp_path):
    write_by_hand(tmp_path / "x.tif", "<", False, bits, None, more={262: 1, 277: 1, **tags})
    with pytest.raises(ValueError, match=r"x\.tif.*(signed|planes|cannot identify).*Save it again"):
        loaded(tmp_path)
    Image.fromarray(PIXELS[..., :3]).save(tmp_path / "x.tif")
    assert loaded(tmp_path) == PIXELS[..., :3].tolist()


def test_a_tiff_is_known_by_its_content(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "x.jpg", format="TIFF")
    assert loaded(tmp_path) == PIXELS[..., :3].tolist()


@pytest.mark.parametrize("bits", [8, 16])
def test_colours_that_were_stored_multiplied_by_alpha_are_divided_again(bits, tmp_path):
    write_by_hand(tmp_path / "x.tif", "<", False, bits, alpha=1)
    assert loaded(tmp_path) == as_pil_gives(tmp_path / "x.tif")


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["x.tif", "x.png", "x.webp"])
def test_only_a_tiff_is_turned_by_its_orientation(name, orientation, tmp_path):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(PIXELS[..., :3]).save(tmp_path / name, exif=exif, lossless=True)
    assert loaded(tmp_path) == as_pil_gives(tmp_path / name)
    assert (loaded(tmp_path) != PIXELS[..., :3].tolist()) == (name == "x.tif" and orientation > 1)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF", "ignore:Truncated")
@pytest.mark.parametrize("kept", [4, 9, 160, 200])
def test_a_tiff_that_is_cut_short_is_named(kept, tmp_path):
    write_by_hand(tmp_path / "x.tif", "<", False, 8, alpha=2)
    (tmp_path / "x.tif").write_bytes((tmp_path / "x.tif").read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"x\.tif"):
        loaded(tmp_path)
