import pytest
from data.class_sets import PETS, classes_of, put_pets, run
from data.scenes import put, quiet, read_predictions, refusal

from acclimate.data.cells import guard, unguard
from acclimate.data.checking import check_data
from acclimate.data.reading import read_images, read_labelled, task_of
from acclimate.errors import InputError


def table(header: str, form: str, labels=PETS) -> str:
    rows = (
        form.format(path=path, name=name, stem=path.removesuffix(".png"), number=int(name == "cat"))
        for path, name in labels.items()
    )
    return "\n".join(filter(None, [header, *rows])) + "\n"


@pytest.mark.parametrize(
    "text",
    [
        table("", "{path},{name}"),
        table("", "{name};{path}"),
        table("", "TRAIN,{path},{name}"),
        table("", "{path} {name}"),
        table("Bild,Tier", "{path},{name}"),
        table("id,label", "{stem},{name}"),
        table("file,class,score", "{path},{name},0.5"),
        table(",Image Path,label,Class Name,width,height", "7,{path},{number},{name},8,6"),
        table("filename\tspecies\tnote", "{path}\t{name}\ta, b; c"),
        table('\ufeffsep=;\r\nPets, 2024;;\r\n;;\r\n"Label";"File";"Weight"\r', '"{name}"; "{path}";1,5\r\n;;\r'),
        table("file,class", "{path},{name}") * 2,
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert classes_of(read_labelled(put(put_pets(tmp_path / "images").parent / "a.csv", text), quiet)) == PETS


def test_a_split_column_makes_splits_whose_folders_tell_namesakes_apart(tmp_path):
    put_pets(tmp_path, ["train/1.png", "train/2.png", "valid/1.png", "test/1.png"])
    put(tmp_path / "a.csv", "file,class,split\n1.png,bus,train\n2.png,train,Train\n1.png,train,validation\n1.png,,test")
    assert check_data(tmp_path).splits == {"train": 2, "val": 1}
    data = run(tmp_path)
    assert classes_of(data.source) == {"train/1.png": "bus", "train/2.png": "train"}
    assert classes_of(data.source_val) == {"valid/1.png": "train"}


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("cat/1.png,dog,train", "is 'dog' here, but 'cat' on line 2"),
        ("cat/1.png,dog,val", "is 'dog' here, but 'cat' on line 2"),
        ("cat/2.png,cat,train", "the image 'cat/2.png' is missing"),
        ("cat/3.png,,train", "the image has no class"),
        (",cat,train", "it names no image"),
        ("cat/3.png,cat,dev", "the split is 'dev'"),
        ("cat/3.png,cat,train,wild", "more cells than the header"),
        ('cat/3.png,"cat,train\ncat/3.png,cat,train', "not valid CSV"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, expected):
    put_pets(tmp_path, [*PETS, "cat/3.png"])
    message = refusal(put(tmp_path / "a.csv", table("file,class,split", "{path},{name},train") + row))
    assert message.startswith(f"{tmp_path / 'a.csv'}, line 6: ")
    assert expected in message


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (table("file", "{path}"), "lists images, but no classes"),
        (table("file,class,note", "{path},,dim"), "lists images, but no classes"),
        (table("file,camera,date", "{path},{number},2024"), "unclear which column"),
        (table("file,score", "{path},{number}"), "unclear which column"),
        (table("", "{path},0.{number}"), "unclear which column"),
        (table("file,class,label", "{path},{name},{stem}"), "give different classes"),
        (table("file,class,x,y", "{path},{name},1,2"), "holds boxes or points"),
    ],
)
def test_a_table_whose_classes_are_in_doubt_only_lists_images(tmp_path, text, reason):
    file = put(put_pets(tmp_path) / "a.csv", text)
    assert read_images(file, quiet).names == tuple(PETS)
    with pytest.raises(InputError, match=reason):
        read_labelled(file, quiet)


@pytest.mark.parametrize(
    "text",
    [
        table("filename,width,height,class,xmin,ymin,xmax,ymax", "{path},8,6,{name},1,1,4,4"),
        table("image,label,bbox", '{path},{name},"[1, 1, 4, 4]"'),
        table("", "{path},1,1,4,4,{name}"),
    ],
)
def test_a_table_of_boxes_is_never_classes(tmp_path, text):
    file = put(put_pets(tmp_path) / "a.csv", text)
    assert "classification" not in (task_of(file), task_of(tmp_path))


def test_other_tables_in_a_folder_are_not_its_labels(tmp_path):
    put(put_pets(tmp_path) / "found.csv", table("file,class,score", "{path},owl,0.5"))
    put(tmp_path / "theirs.csv", table("filename,label,Confidence", "{path},cat,0.5"))
    put(tmp_path / "cameras.csv", table("file,camera", "{path},north"))
    put(tmp_path / "names.csv", "id,class\n1,owl\n2,bat\n")
    put(tmp_path / "empty.csv", "")
    assert classes_of(read_labelled(tmp_path, quiet)) == PETS
    assert "lists no images" in refusal(tmp_path / "empty.csv")


@pytest.mark.parametrize("name", ["=1+1", "-ve", "@home", "'=quoted", "'plain", "cat"])
def test_guarded_names_come_back_as_they_were(tmp_path, name):
    assert guard(name)[0] not in "=+-@"
    assert unguard(guard(name)) == name
    put_pets(tmp_path, [f"{name}.png"])
    data = read_labelled(put(tmp_path / "a.csv", f"file,class,score\n{guard(name)}.png,{guard(name)},1"), quiet)
    assert (data.images.names, data.class_names()) == ((f"{name}.png",), (name,))


def test_predictions_are_matched_by_file_and_class_names(tmp_path):
    truth, said = read_labelled(put_pets(tmp_path / "pets"), quiet), []
    text = "file;label;prediction;score\nsea lion/1.png;x;seal;0,25\nelse.png;x;cat;1\npets/cat/1.png;x;owl;0,5\n"
    found = read_predictions(put(tmp_path / "found.csv", text), truth, said.append, {"seal": "sea lion"})
    assert classes_of(found) == {"cat/1.png": "owl", "sea lion/1.png": "sea lion"}
    assert (found.scores.tolist(), found.offsets.tolist()) == ([0.5, 0.25], [0, 1, 1, 2, 2])
    for expected in ("lacks 2 labelled images", "left out 1 image", "no class 'owl'"):
        assert expected in " ".join(said)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"images": []}', "it is JSON or holds boxes"),
        ("file,class,score,x1,y1,x2,y2\ncat/1.png,cat,1,1,1,2,2", "it is JSON or holds boxes"),
        ("file,class,score\ncat/1.png,cat,high", "line 2: the score is 'high'"),
        ("file,class\ncat/1.png,cat\ncat/1.png,dog", "line 3: 'cat/1.png' has a second class"),
        ("file,class\n1.png,cat", "ambiguous"),
    ],
)
def test_predictions_that_do_not_fit_are_refused(tmp_path, text, expected):
    truth = read_labelled(put_pets(tmp_path / "pets"), quiet)
    with pytest.raises(InputError, match=expected):
        read_predictions(put(tmp_path / "found.csv", text), truth, quiet)


def test_bare_names_are_looked_for_in_the_folder_of_the_files_own_split(tmp_path):
    put_pets(tmp_path, [f"{split}/{name}.png" for split in ("train", "valid") for name in "ab"])
    file = put(tmp_path / "val_labels.csv", "file,class\nA.PNG,cat\nb.png,dog\n")
    assert classes_of(read_labelled(file, quiet)) == {"valid/a.png": "cat", "valid/b.png": "dog"}
    (tmp_path / "valid/a.png").unlink()
    assert "'A.PNG' is missing" in refusal(file)


def test_a_test_file_with_an_empty_class_column_does_not_spoil_its_folder(tmp_path):
    put(put_pets(tmp_path, [*PETS, "new.png"]) / "train.csv", table("file,label", "{path},{name}"))
    put(tmp_path / "test.csv", "file,label\nnew.png,\n")
    assert classes_of(run(tmp_path).source) == PETS


def test_a_detectors_predictions_are_boxes_if_passed_and_nothing_in_a_folder(tmp_path):
    file = put(put_pets(tmp_path) / "found.csv", table("file,class,score,x1,y1,x2,y2", "{path},owl,0.5,1,1,4,4"))
    assert (task_of(file), read_labelled(file, quiet).boxes.tolist()) == ("detection", [[1, 1, 4, 4]] * 4)
    assert classes_of(read_labelled(tmp_path, quiet)) == PETS


@pytest.mark.parametrize("names", [("sea lion", "sea lion", "cat", "cat"), ("cat", "cat", "cat", "sea lion"), "abab"])
@pytest.mark.parametrize(
    ("name", "header", "form"), [("a.csv", "file,label", "{path},{name}"), ("a.txt", "", "{path} {name}")]
)
def test_labels_that_contradict_the_class_folders_are_ambiguous(tmp_path, names, name, header, form):
    labels = dict(zip(PETS, names, strict=True))
    file = put(put_pets(tmp_path) / name, table(header, form, labels))
    with pytest.raises(InputError, match=f"are ambiguous: .*{name}, line"):
        run(tmp_path)
    assert classes_of(read_labelled(file, quiet)) == labels


def test_kaggles_folder_gives_its_images_by_id(tmp_path):
    put_pets(tmp_path, ["train/1.png", "train/2.png", "train/3.png", "test/1.png"])
    put(tmp_path / "train.csv", "id,label\n1,cat\n2,dog\n3,cat\n")
    put(tmp_path / "test.csv", "id\n1\n")
    put(tmp_path / "sample_submission.csv", "id,label\n1,cat\n")
    assert classes_of(read_labelled(tmp_path, quiet)) == {
        "train/1.png": "cat",
        "train/2.png": "dog",
        "train/3.png": "cat",
    }


def test_roboflows_columns_are_classes_if_each_row_marks_one(tmp_path):
    put_pets(tmp_path, ["train/a.png", "train/b.png", "valid/a.png"])
    header = "filename, Sea lion, left\n"
    put(tmp_path / "train/_classes.csv", header + "a.png, 1, 0\nb.png, 0, 1\n")
    put(tmp_path / "valid/_classes.csv", header + "a.png, 0, 1,\n")
    data = run(tmp_path)
    assert classes_of(data.source) == {"train/a.png": "Sea lion", "train/b.png": "left"}
    assert classes_of(data.source_val) == {"valid/a.png": "left"}
    for marks, reason in {
        "1, 1": "it marks several",
        "0, 0": "the image has no class",
        "1, 2": "it should have",
    }.items():
        put(tmp_path / "train/_classes.csv", header + f"a.png, 1, 0\nb.png, {marks}\n")
        assert f"line 3: {reason}" in refusal(tmp_path)


@pytest.mark.parametrize("mark", ["NA", "nan", "-1"])
def test_a_mark_for_a_missing_value_is_a_class_only_if_declared(tmp_path, mark):
    put(put_pets(tmp_path, ["a.png", "b.png", "c.png"]) / "a.csv", f"file,label\na.png,0\nb.png,1\nc.png,{mark}\n")
    assert f"line 4: the image has no class, since '{mark}'" in refusal(tmp_path)
    put(tmp_path / "classes.txt", f"0\n1\n{mark}\n")
    assert read_labelled(tmp_path, quiet).class_names() == ("0", "1", mark)


def test_minus_one_and_one_are_two_classes_but_a_split_of_minus_ones_has_none(tmp_path):
    put_pets(tmp_path, ["a.png", "b.png", "c.png"])
    put(tmp_path / "a.csv", "file,label,split\na.png,-1,train\nb.png,1,train\nc.png,-1,test\n")
    assert list(classes_of(read_labelled(tmp_path, quiet)).values()) == ["-1", "1"]
