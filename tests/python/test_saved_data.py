"""Arrays and images in each form that NumPy and Pillow save. The model returns its input, which shows what was read."""

import itertools

import numpy as np
import pytest
from nets import net
from PIL import Image, ImageOps

import bitwright

PIXELS = np.random.default_rng(0).integers(256, size=(12, 20, 3), dtype=np.uint8)
STACK = np.random.default_rng(1).integers(100, size=(5, 2, 3, 4))


def read(path, shape):
    echo = net(f"(float[1,{shape}] x) => (float[1,{shape}] y) {{ y = Identity(x) }}")
    return bitwright.run(echo, path, threads=1)["y"]


def as_npy(path, array):
    np.save(path / "a.npy", array)
    return path / "a.npy"


def as_npy_3(path, array):
    with open(path / "a.NPY", "wb") as file:
        np.lib.format.write_array(file, array, version=(3, 0))
    return path / "a.NPY"


def as_npz(path, array):
    np.savez(path / "a.npz", array)
    return path / "a.npz"


def as_compressed(path, array):
    np.savez_compressed(path / "a.npz", x=array, names=np.array(["a", "b"]))
    return path / "a.npz"


def as_folder(path, array):
    for index, sample in enumerate(array):
        np.savez_compressed(path / f"{index}.npz", x=sample.copy("K"))
    return path


@pytest.mark.parametrize("save", [as_npy, as_npy_3, as_npz, as_compressed, as_folder])
def test_arrays_of_any_type_and_order(tmp_path, save):
    types = ["f2", "f4", "f8", "u1", "i1", "u2", "i4", "i8", "u8", "?"]
    for kind, byte_order, order in itertools.product(types, "<>", "CF"):
        array = (STACK / 8 if kind[0] == "f" else STACK).astype(byte_order + kind, order=order)
        np.testing.assert_array_equal(read(save(tmp_path, array), "2,3,4"), array, f"{array.dtype} {order}")


def assert_as_pillow_reads_it(path, tolerance):
    expected = np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGBA"))[..., :3]
    np.testing.assert_allclose(read(path, "H,W,3")[0], expected, atol=tolerance)


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        *((mode, {}) for mode in ["1", "L", "LA", "P", "RGB", "RGBA"]),
        ("P", {"transparency": 0}),
        ("P", {"bits": 4}),
        ("L", {"transparency": 7}),
    ],
)
def test_png(tmp_path, mode, options):
    image = Image.fromarray(PIXELS)
    (image.quantize(16) if mode == "P" else image.convert(mode)).save(tmp_path / "a.png", **options)
    assert_as_pillow_reads_it(tmp_path / "a.png", 0)


def test_sixteen_bits_are_scaled(tmp_path):
    """Pillow's own conversion would clip them."""
    grey = np.random.default_rng(0).integers(65536, size=(12, 20), dtype=np.uint16)
    Image.fromarray(grey).save(tmp_path / "a.png")
    np.testing.assert_allclose(read(tmp_path / "a.png", "H,W,3")[0], np.dstack([grey / 257] * 3), atol=0.51)


@pytest.mark.parametrize(
    ("mode", "options"),
    [("L", {}), ("RGB", {}), ("RGB", {"progressive": True}), ("RGB", {"keep_rgb": True}), ("CMYK", {})],
)
def test_jpeg(tmp_path, mode, options):
    inks = Image.frombytes("CMYK", (20, 12), np.dstack([PIXELS, PIXELS[::-1, :, 0] // 2]).tobytes())
    inks.convert(mode).save(tmp_path / "a.jpg", **options)
    assert_as_pillow_reads_it(tmp_path / "a.jpg", 2)


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
@pytest.mark.parametrize("endian", "<>")
def test_each_exif_orientation(tmp_path, name, endian):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif.endian = endian
        exif.update({0x010F: "maker", 0x0112: orientation})
        Image.fromarray(PIXELS).save(tmp_path / name, exif=exif)
        assert_as_pillow_reads_it(tmp_path / name, 2)
