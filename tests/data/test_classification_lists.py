import pytest
from data.class_sets import PETS, classes_of, put_pets, run
from data.scenes import notices, put, quiet, refusal

from acclimate.data.checking import check_data
from acclimate.data.reading import read_images, read_labelled, task_of

NUMBERS = {"cat": 1, "sea lion": 0}
FLAT = {"x/a.png": 0, "x/b.png": 1, "x/c.png": 1}


def lines(form="{path} {name}", labels=PETS) -> str:
    return "".join(
        form.format(path=path, name=name, number=NUMBERS.get(name), windows=path.replace("/", "\\")) + "\n"
        for path, name in labels.items()
    )


@pytest.mark.parametrize(
    "text",
    [
        lines(),
        lines("{path}\t{number}"),
        lines("{path},{number}.0"),
        lines('"{path}"   "{name}"'),
        lines("/home/someone/pets/{path} {number}"),
        lines("D:\\pets\\{windows} {number}"),
        "\ufeff# Pets\r\npath label\r\n\r\n" + lines("./{path} {name} \r"),
        lines() + lines(),
    ],
)
def test_lists_as_people_write_them(tmp_path, text):
    assert classes_of(read_labelled(put(put_pets(tmp_path) / "labels.txt", text), quiet)) == PETS


@pytest.mark.parametrize(
    ("class_list", "first", "second"),
    [
        ("owl\nfruit bat\nmoth\n", "owl", "fruit bat"),
        ("1 owl\n0 fruit bat\n", "fruit bat", "owl"),
        ("owl,1\nfruit bat,0\n", "fruit bat", "owl"),
        ("stage 1\nstage 2\n", "stage 1", "stage 2"),
    ],
)
def test_numbers_are_named_by_a_class_list(tmp_path, class_list, first, second):
    file = put(put_pets(tmp_path, FLAT) / "lists/all.txt", lines(labels=FLAT))
    assert "numbers stand in" in notices(file)
    put(tmp_path / "classes.txt", class_list)
    assert classes_of(read_labelled(file, quiet)) == {"x/a.png": first, "x/b.png": second, "x/c.png": second}


def test_folders_name_numbers_only_if_they_agree_one_to_one(tmp_path):
    labels = dict(zip(PETS, (10, 2, 2, 2), strict=True))
    assert read_labelled(put(put_pets(tmp_path) / "a.txt", lines(labels=labels)), quiet).class_names() == ("2", "10")


def test_domains_that_number_their_classes_differently_agree_by_name(tmp_path):
    put_pets(tmp_path / "shop/images", [*PETS, "ant/1.png"])
    put_pets(tmp_path / "web/images")
    ant = "shop/images/ant/1.png 2\n"
    source = put(tmp_path / "image_list/shop.txt", lines("shop/images/{path} {number}") + ant)
    numbers = {path: 1 - NUMBERS[name] for path, name in PETS.items()}
    target = put(tmp_path / "image_list/web.txt", lines("web/images/{path} {name}", numbers))
    data = run(source, target=target, target_test=target)
    assert [(category.name, category.id) for category in data.source.categories][:2] == [("sea lion", 0), ("cat", 1)]
    assert classes_of(data.target_test) == PETS
    assert "several lists of classes" in notices(tmp_path)

    (tmp_path / "web/images/cat/1.png").unlink()
    assert "web.txt, line 1: the image 'web/images/cat/1.png' is missing" in refusal(target)


@pytest.mark.parametrize("stated", ["{0}", "c/{0}", "c/251.airplanes/{0}", "/home/author/image-clef/c/{0}"])
@pytest.mark.parametrize("lists", ["list", "."])
def test_imageclef_lists_find_the_images_of_their_own_domain(tmp_path, stated, lists):
    put_pets(tmp_path, [f"{domain}/{name}" for domain in "cp" for name in ("a.png", "b.png")])
    file = put(tmp_path / lists / "cList.txt", f"{stated.format('a.png')} 11\n{stated.format('b.png')} 0\n")
    for path in (file, tmp_path / "c"):
        assert classes_of(read_labelled(path, quiet)) == {"c/a.png": "11", "c/b.png": "0"}
    (tmp_path / "c/a.png").unlink()
    assert "is missing" in refusal(file)


def test_a_folders_lists_are_its_splits_and_may_rename_its_sub_folders(tmp_path):
    put_pets(tmp_path, [*PETS, "cat/unlisted.png"])
    put(tmp_path / "train_list.txt", "cat/1.png tame\nsea lion/1.png wild\n")
    put(tmp_path / "val.txt", "sea lion/2.png wild\n")
    put(tmp_path / "test.txt", "cat/my cat.png -1\n")
    put(tmp_path / "README.txt", "cat/1.png is blurred\n")
    assert check_data(tmp_path).splits == {"train": 2, "val": 1}
    assert "no image has a class" in refusal(tmp_path / "test.txt")
    assert "Left out 1 image not listed" in notices(tmp_path)
    assert classes_of(run(tmp_path).source_val) == {"sea lion/2.png": "wild"}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("cat/1.png 0", "is 'sea lion' here, but 'cat' on line 1"),
        ("cat/2.png 1", "the image 'cat/2.png' is missing"),
        ("owl/1.png 1", "the image 'owl/1.png' is missing"),
        ("cat/3.png", "the image has no class"),
        ("cat/3.png 2", "class 2 is not among the 2 classes"),
        ("cat/3.png 0 1", "'0 1' is not one class"),
        ("cat/3.gif 1", "it names no JPEG"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, expected):
    put(put_pets(tmp_path, [*PETS, "cat/3.png"]) / "classes.txt", "sea lion\ncat\n")
    message = refusal(put(tmp_path / "all.txt", lines("{path} {number}") + line))
    assert message.startswith(f"{tmp_path / 'all.txt'}, line 5: ")
    assert expected in message


def test_as_a_target_a_list_gives_its_images_whatever_its_labels_and_their_order(tmp_path):
    backwards = dict(reversed(PETS.items()))
    file = put(put_pets(tmp_path) / "all.txt", lines("{path} 0", backwards) + "cat/1.png 7\ngone.png 1\n")
    said = []
    assert read_images(file, said.append).names == read_images(tmp_path, quiet).names == tuple(PETS)
    assert "Skipped 1 image that could not be found" in said[-1]
    assert "class" not in " ".join(said).replace(str(tmp_path), "")


@pytest.mark.parametrize("rest", ["", " 10,10,40,40,0 5,5,9,9,1", " 3 10 10 40 40", " 0.25", " masks/a.png", " a.xml"])
def test_other_lists_of_images_are_not_classes(tmp_path, rest):
    file = put(put_pets(tmp_path, FLAT) / "all.txt", lines("{path}" + rest, FLAT))
    assert "classification" not in (task_of(file), task_of(tmp_path))
