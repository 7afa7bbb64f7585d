import pytest
from PIL import Image

from acclimate.data.reading import read_images
from acclimate.errors import InputError
from acclimate.translation.folders import translated_copies
from acclimate.translation.workspace import copy_names


def put(folder, names, size=(40, 20)):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size).save(folder / name)
    return folder


def match(tmp_path, originals, copies, size=(40, 20)):
    images = read_images(put(tmp_path / "images", originals), print)
    found = translated_copies(images, put(tmp_path / "copies", copies, size))
    assert (found.names, found.sizes.tolist()) == (images.names, images.sizes.tolist())
    return [path.relative_to(tmp_path / "copies").as_posix() for path in found.paths]


@pytest.mark.parametrize(
    ("originals", "copies", "extra"),
    [
        (["a.jpg", "b.v2.jpg"], ["A.png", "b.v2.webp"], ["held-out.png"]),
        (["x/1.jpg", "y/1.jpg"], ["x/1.png", "y/1.png"], ["1.png"]),
        (["x/a.jpg"], ["test/images/a_fake.png"], ["test/images/a_real.png"]),
        (["a.jpg"], ["a_fake_B.png"], ["a_fake_A.png", "a_real_A.png", "a_rec_A.png"]),
        (["1.jpg", "x/1.jpg"], ["1.png", "x/1.png"], []),
        (["a.jpg", "a.png"], ["a.jpg", "a.png"], []),
    ],
)
def test_copies_are_found_by_path_or_stem(tmp_path, originals, copies, extra):
    assert match(tmp_path, originals, copies + extra) == copies


@pytest.mark.parametrize(
    ("originals", "copies", "message"),
    [
        (["a.jpg", "b.jpg"], ["a.png", "b_fake_A.png"], "no translated copy of 1 image: b.jpg"),
        (["a.jpg"], ["epoch5/a.png", "epoch10/a.png"], "could be .*epoch10.*epoch5"),
        (["a.jpg"], ["a.png", "a_fake.png"], "could be .*a_fake"),
        (["x/1.jpg", "y/1.jpg"], ["x/1.png"], "copy of .*x/1.jpg or of .*y/1.jpg"),
        (["a.jpg"], [], "no such folder"),
    ],
)
def test_missing_and_ambiguous_copies_are_refused(tmp_path, originals, copies, message):
    with pytest.raises(InputError, match=message):
        match(tmp_path, originals, copies)


def test_a_copy_may_be_scaled_or_square_but_not_turned(tmp_path):
    for size in ((80, 40), (32, 32)):
        assert match(tmp_path, ["a.jpg"], ["a.png"], size) == ["a.png"]
    with pytest.raises(InputError, match=r"is 20x40, but its original .* is 40x20"):
        match(tmp_path, ["a.jpg"], ["a.png"], (20, 40))


def test_the_originals_are_not_their_own_copies(tmp_path):
    with pytest.raises(InputError, match="no translated copy"):
        translated_copies(read_images(put(tmp_path, ["a.png"]), print), tmp_path)


def test_our_copies_get_distinct_names_below_the_shared_folder(tmp_path):
    images = read_images(put(tmp_path, ["set/a.jpg", "set/a.png", "set/x/a.jpg"]), print)
    assert copy_names(images) == ["a.png", "a-2.png", "x/a.png"]
