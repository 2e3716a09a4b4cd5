import io
import os
import pickle
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

import xsampler as xs
from xsampler import arguments as texts
from xsampler.datasets import folder_scan

RED = np.full((4, 6, 3), (0, 0, 255), dtype=np.uint8)  # in OpenCV's order
FILES = ["B/x.png", "a/10.png", "a/2.PNG", "a/z.JPG", "a/in/k.bmp", "a/in 2/j.png", "a/in/deep/i.png", "玫 瑰/花 1.png"]


def write(path, image=RED):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower(), image)[1].tobytes())


def names(folder):
    return [os.path.relpath(folder.path(index), folder.root) for index in range(len(folder))]


def age(root):
    """Folders changed in the last moments are never trusted to a cache."""
    for folder, _, _ in os.walk(root):
        os.utime(folder, (time.time() - 60,) * 2)


@pytest.fixture
def root(tmp_path):
    for name in FILES:
        write(tmp_path / "images" / name)
    age(tmp_path / "images")
    return tmp_path / "images"


def test_samples_are_rgb_in_torchvisions_order(root):
    folder = pickle.loads(pickle.dumps(xs.ImageFolder(root)))
    assert names(folder) == FILES and folder.classes == ["B", "a", "玫 瑰"]
    assert folder.targets.tolist() == [int(label) for _, label in folder] == [0, 1, 1, 1, 1, 1, 1, 2]
    assert folder[-1][0].dtype == np.uint8 and folder[-1][0].tolist() == RED[..., ::-1].tolist()
    assert xs.ImageFolder(root, transform=np.shape)[0][0] == (4, 6, 3)


def test_strays_hidden_files_and_loops_are_left_out(root):
    for name in ("a/._x.jpg", "a/.ipynb_checkpoints/x.png", ".ipynb_checkpoints/x.png", "__MACOSX/a/x.png"):
        write(root / name)
    for name in (".DS_Store", "a/Thumbs.db", "LICENSE.txt"):
        (root / name).write_text("stray")
    for link, target in (("a/in/up", root / "a"), ("a/top", root), ("all", root.parent), ("a/self", root / "a/self")):
        (root / link).symlink_to(target)
    assert names(xs.ImageFolder(root)) == FILES


@pytest.mark.parametrize("cache", [None, "cache"])
def test_an_image_in_no_class_is_an_error_and_both_ways_out_keep_the_samples(root, cache):
    cache = cache and root.parent / cache
    xs.ImageFolder(root, cache=cache)
    write(root / "cover.png")
    with pytest.raises(ValueError, match=r"cover\.png.*Move those out of it, or pass a new folder with links"):
        xs.ImageFolder(root, cache=cache)
    (root.parent / "links").mkdir()
    for name in ("B", "a", "玫 瑰"):
        (root.parent / "links" / name).symlink_to(root / name)
    assert names(xs.ImageFolder(root.parent / "links")) == FILES
    (root / "cover.png").rename(root.parent / "cover.png")
    assert names(xs.ImageFolder(root, cache=cache)) == FILES


def with_other_jpeg_names(root, monkeypatch):
    """Add two JPEG files. The result is the dataset of a release that did not know their extensions."""
    for name in ("B/y.jfif", "a/3.JPE"):
        shutil.copy(root / "a/z.JPG", root / name)
    age(root)
    with monkeypatch.context() as patch:
        patch.setattr(folder_scan, "EXTENSIONS", (".bmp", ".jpg", ".png"))
        return xs.ImageFolder(root, cache=root.parent / "cache")


def test_jfif_and_jpe_are_samples_even_if_a_cache_left_them_out(root, monkeypatch):
    assert names(with_other_jpeg_names(root, monkeypatch)) == FILES
    folder = xs.ImageFolder(root, cache=root.parent / "cache")
    images = {name: image.tolist() for name, (image, _) in zip(names(folder), folder)}
    assert len(images) == len(FILES) + 2 and images["B/y.jfif"] == images["a/3.JPE"] == images["a/z.JPG"]


@pytest.mark.parametrize("way_out", ["move", "links"])
def test_a_checkpoint_from_before_images_were_added_resumes_without_them(root, way_out, monkeypatch):
    def loaded(folder, stream):
        return [[names(folder)[index] for index in batch] for _, batch in stream.steps()]

    before = with_other_jpeg_names(root, monkeypatch)
    whole = xs.Stream(xs.Balanced(before, 3))
    state = whole.step(0).checkpoint()
    with pytest.raises(ValueError, match="labels"):
        xs.Stream(xs.Balanced(xs.ImageFolder(root), 3)).restore(state)
    if way_out == "links":
        subprocess.run(["cp", "-rs", root, root.parent / "links"], check=True)
        root = root.parent / "links"
    for name in ("B/y.jfif", "a/3.JPE"):
        (root / name).rename(root.parent / os.path.basename(name))
    folder = xs.ImageFolder(root, cache=root.parent / "cache")
    resumed = xs.Stream(xs.Balanced(folder, 3))
    resumed.restore(state)
    assert loaded(folder, resumed) == loaded(before, whole)[1:] != []


def test_a_linked_class_is_followed_and_a_flat_folder_is_one_class(root, tmp_path):
    write(tmp_path / "elsewhere/y.png")
    (root / "link").symlink_to(tmp_path / "elsewhere")
    assert "link/y.png" in names(xs.ImageFolder(root))
    flat = xs.ImageFolder(root / "B")
    assert (flat.classes, names(flat), flat.targets.tolist()) == (["B"], ["x.png"], [0])


@pytest.mark.parametrize(
    ("image", "pixel"),
    [
        (np.full((2, 2), 7, np.uint8), [7, 7, 7]),
        (np.full((2, 2, 4), (1, 2, 3, 128), np.uint8), [3, 2, 1]),
        (np.full((2, 2), 257 * 200, np.uint16), [200, 200, 200]),
        (np.full((2, 2, 3), (0, 257 * 9, 65535), np.uint16), [255, 9, 0]),
    ],
)
def test_grey_alpha_and_16_bits_become_rgb(image, pixel, tmp_path):
    write(tmp_path / "x.png", image)
    decoded, _ = xs.ImageFolder(tmp_path)[0]
    assert decoded.dtype == np.uint8 and decoded.tolist() == [[pixel] * 2] * 2


@pytest.mark.parametrize("name", ["bad.png", "bad.jpg"])
@pytest.mark.parametrize("kept", [0, 0.05, 0.7])
def test_a_corrupt_image_is_named(name, kept, tmp_path):
    write(tmp_path / name, np.random.RandomState(0).randint(0, 256, (64, 64, 3), dtype=np.uint8))
    os.truncate(tmp_path / name, int(kept * os.path.getsize(tmp_path / name)))
    with pytest.raises(ValueError, match=name):
        xs.ImageFolder(tmp_path)[0]


def test_a_missing_or_empty_folder_is_named(root):
    (root / "empty").mkdir()
    with pytest.raises(ValueError, match="empty' holds no image"):
        xs.ImageFolder(root)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        xs.ImageFolder(root / "nowhere")


@pytest.mark.parametrize("cache", ["cache.npz", "images/cache"])
def test_a_current_cache_is_used_by_many_at_once(root, cache):
    cache = root.parent / cache
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda _: names(xs.ImageFolder(root, cache=cache)), range(8))) == [FILES] * 8
    written = cache.stat().st_ino, cache.stat().st_mtime_ns
    assert names(xs.ImageFolder(root, cache=cache)) == FILES
    assert (cache.stat().st_ino, cache.stat().st_mtime_ns) == written


@pytest.mark.parametrize(
    "change",
    [
        lambda root: write(root / "a/in/deep/new.png"),
        lambda root: write(root / "new/new.png"),
        lambda root: (root / "a/10.png").rename(root / "a/11.png"),
        lambda root: shutil.rmtree(root / "B"),
    ],
)
@pytest.mark.parametrize("just_touched", [False, True])
def test_a_stale_cache_is_rebuilt(root, change, just_touched):
    if just_touched:
        os.utime(root / "a")
    xs.ImageFolder(root, cache=root.parent / "cache")
    change(root)
    assert names(xs.ImageFolder(root, cache=root.parent / "cache")) == names(xs.ImageFolder(root)) != FILES


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b.replace(b"10.png", b"11.png")]
)
def test_a_damaged_cache_is_rebuilt(root, damage):
    cache = root.parent / "cache"
    xs.ImageFolder(root, cache=cache)
    damaged = damage(cache.read_bytes())
    cache.write_bytes(damaged)
    assert names(xs.ImageFolder(root, cache=cache)) == FILES and cache.read_bytes() != damaged


@pytest.mark.parametrize("make", [lambda path: path.write_text("precious"), xs.ClassIndex([1, 0]).save])
def test_a_file_named_as_the_cache_by_mistake_is_left_as_it_is(root, make):
    mine = root.parent / "mine"
    make(mine)
    content = mine.read_bytes()
    with pytest.raises(ValueError, match=r"is not a folder cache.*or remove that file"):
        xs.ImageFolder(root, cache=mine)
    assert mine.read_bytes() == content and sorted(os.listdir(root.parent)) == ["images", "mine"]
    mine.unlink()
    assert names(xs.ImageFolder(root, cache=mine)) == FILES


RANK = """
import sys, xsampler as xs
print(flush=True); input()
for _ in range(20):
    folder = xs.ImageFolder(sys.argv[1], cache="cache.npz")
    xs.ClassIndex(folder).save("index.npz")
    assert xs.ClassIndex.load("index.npz").counts.tolist() == [1, 6, 1]
"""


def test_8_processes_write_and_read_the_caches_at_once(root, tmp_path_factory):
    place, pipes = tmp_path_factory.mktemp("caches"), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    ranks = [subprocess.Popen([sys.executable, "-c", RANK, root], cwd=place, bufsize=0, **pipes) for _ in range(8)]
    try:
        for rank in ranks:
            rank.stdout.readline()
        for rank in ranks:
            rank.stdin.write(b"\n")
        assert [rank.wait(timeout=120) for rank in ranks] == [0] * 8
    finally:
        for rank in ranks:
            rank.kill()
    assert sorted(os.listdir(place)) == ["cache.npz", "index.npz"]


@pytest.mark.parametrize("on_terminal", [True, False])
def test_a_long_scan_shows_progress_only_on_a_terminal(root, on_terminal, monkeypatch):
    screen, scandir = io.StringIO(), os.scandir
    screen.isatty = lambda: on_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(os, "scandir", lambda path: time.sleep(0.25) or scandir(path))  # a slow disk
    xs.ImageFolder(root)
    assert ("Scanning" in screen.getvalue()) == on_terminal


def test_folders_may_nest_more_deeply_than_calls_can(tmp_path):
    deep = [os.path.join(tmp_path, "images", *"d" * depth) for depth in range(1101)]
    for folder in deep:
        os.mkdir(folder)
    try:
        write(tmp_path / deep[-1] / "x.png")
        assert names(xs.ImageFolder(deep[0])) == ["d/" * 1100 + "x.png"]
    finally:
        for folder in reversed(deep):  # `rmtree` calls itself for each level.
            shutil.rmtree(folder)


def test_a_path_longer_than_the_system_allows_is_explained(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(25):
        os.mkdir("d" * 200)
        os.chdir("d" * 200)
    with pytest.raises(OSError, match="Move the images higher up"):
        xs.ImageFolder(tmp_path)


def test_links_that_loop_by_way_of_each_other_are_followed_once(root):
    (root / "a/to_b").symlink_to(root / "B")
    (root / "B/to_a").symlink_to(root / "a")
    through_links = [f"B/to_a/{name[2:]}" for name in FILES if name.startswith("a/")] + ["a/to_b/x.png"]
    assert sorted(names(xs.ImageFolder(root))) == sorted(FILES + through_links)


def test_a_cache_in_the_home_folder_keeps_long_paths_unpadded(root, monkeypatch):
    monkeypatch.setattr(texts, "_pads_little", lambda _: False)
    monkeypatch.setenv("HOME", str(root.parent))
    xs.ImageFolder("~/images", cache="~/cache")
    written = (root.parent / "cache").stat().st_ino
    again = xs.ImageFolder("~/images", cache="~/cache")
    assert (names(again), again.classes) == (FILES, ["B", "a", "玫 瑰"])
    with np.load(root.parent / "cache") as stored:
        assert stored["format"] == 2 and (root.parent / "cache").stat().st_ino == written
