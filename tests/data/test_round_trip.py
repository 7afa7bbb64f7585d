import pytest
from data.scenes import HEIGHT, WIDTH, WRITERS, quiet, read, scene_of
from hypothesis import given, settings
from hypothesis import strategies as st

from acclimate.data.reading import read_labelled
from acclimate.data.writing import write_coco

NAMES = st.text("abZ07 /\\:&<'\"#é魚-", min_size=1, max_size=8).filter(lambda name: name == name.strip())
STEMS = st.text("ab01 .é魚_", max_size=6).map(lambda middle: f"i{middle}x")


def spans(length):
    quarters = st.lists(st.integers(0, 4 * length), min_size=2, max_size=2, unique=True)
    return quarters.map(lambda ends: (min(ends) / 4, max(ends) / 4))


@st.composite
def scenes(draw):
    classes = draw(st.lists(NAMES, min_size=1, max_size=4, unique=True))
    box = st.builds(
        lambda name, x, y: (name, x[0], y[0], x[1], y[1]), st.sampled_from(classes), spans(WIDTH), spans(HEIGHT)
    )
    scene = draw(st.dictionaries(STEMS, st.lists(box, max_size=4), max_size=3))
    return scene | {"whole": [(classes[0], 0, 0, WIDTH, HEIGHT)]}, classes


@pytest.mark.parametrize("format_name", WRITERS)
@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(scenes())
def test_what_is_written_is_read_and_survives_saving_as_coco(tmp_path_factory, format_name, drawn):
    scene, classes = drawn
    data = read_labelled(WRITERS[format_name](tmp_path_factory.mktemp("set"), scene, classes), quiet)
    assert scene_of(data) == scene
    copy = tmp_path_factory.mktemp("copy") / "copy.json"
    write_coco(data, copy)
    again = read_labelled(copy, quiet)
    assert read(copy) == scene
    assert (again.categories, again.images.ids, again.images.names) == (
        data.categories,
        data.images.ids,
        data.images.names,
    )
