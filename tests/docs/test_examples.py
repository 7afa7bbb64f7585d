"""The pages' commands and snippets, run on a few drawn images with tiny networks and no network connection."""

import json
import shutil
import socket
from contextlib import suppress
from functools import partial
from pathlib import Path

import onnxruntime
import pytest
import torch
from docs.examples import NARROW, SHORT, Example
from docs.pages import PAGES, README, ROOT, arguments_in, blocks, is_synopsis, shell_lines

import acclimate
from acclimate import cli
from acclimate.training.trainer import Trainer

# tests/job/test_methods.py and tests/exporting/test_command.py run these pages' snippets.
RUN_ELSEWHERE = ("adding-a-method.md", "export.md")


class LongWork(BaseException):
    """A command has begun to train or to trace, which it does only once all its input has passed its checks."""


def stop(*arguments, **keywords):
    raise LongWork


def examples_of(page):
    lines = (arguments_in(words) for words in shell_lines(page))
    return [Example.of(line) for line in lines if line and not is_synopsis(line)]


@pytest.fixture(autouse=True)
def offline_in_an_empty_folder(tmp_path, monkeypatch):
    def refuse(*arguments, **keywords):
        pytest.fail("An example tried to reach the network.")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.chdir(tmp_path)


def test_the_readmes_workflow(scenes):
    acclimate.check(scenes / "source.json", save_coco="labels.json")
    acclimate.check(scenes / "test.json", save_coco="some-new-labels.json")
    shutil.copytree(scenes / "target", "new-images")
    for example in examples_of(README):
        assert cli.run(example.shortened()) == 0, example

    assert Path("runs/new-site/report.html").is_file()
    assert len(json.loads(Path("boxes.json").read_text())["images"]) == len(list(Path("new-images").iterdir()))
    assert onnxruntime.InferenceSession("model.onnx").get_outputs()[0].name == "boxes"


@pytest.mark.parametrize("page", [page for page in PAGES[1:] if examples_of(page)], ids=lambda page: page.name)
def test_a_pages_commands(page, scenes, finished, tmp_path, monkeypatch):
    """Training and tracing are carried out only where a later line reads the result. All else is run whole."""
    examples = examples_of(page)
    for number, example in enumerate(examples):
        out = Path(example.value("--out"))
        if out.name and out.exists() and "--resume" not in example.options:  # An alternative to an earlier line.
            (tmp_path / str(number)).mkdir()
            monkeypatch.chdir(tmp_path / str(number))
        for code in blocks(page, "python", "yaml"):
            if code.startswith("# "):  # It names its file.
                Path(code.split()[1]).write_text(code)
        example.provide(scenes, finished)
        with monkeypatch.context() as patch, suppress(LongWork):
            if not any(later.reads(out) for later in examples[number + 1 :]):
                patch.setattr(Trainer, "step", stop)
                patch.setattr(torch.onnx, "export", stop)
            assert cli.run(example.shortened()) == 0, example
            assert out.exists()


@pytest.mark.parametrize(
    ("page", "code"),
    [
        pytest.param(page, code, id=page.name)
        for page in PAGES
        for code in blocks(page, "python")
        if page.name not in RUN_ELSEWHERE
    ],
)
def test_a_python_snippet(page, code, scenes, monkeypatch, capsys):
    acclimate.check(scenes / "source.json", save_coco="labels.json")
    shutil.copytree(scenes / "target", "new-site")
    monkeypatch.setattr(acclimate, "adapt", partial(acclimate.adapt, **SHORT, weights="none", set=NARROW))
    exec(compile(code, page, "exec"), {})
    assert capsys.readouterr().out


def test_the_sweep_file(scenes, finished, monkeypatch):
    (sweep,) = blocks(ROOT / "docs" / "comparing.md", "yaml")
    Path("sweep.yaml").write_text(sweep)
    example = Example.of(["compare", "...", "--sweep", "sweep.yaml"])
    example.provide(scenes, finished)
    monkeypatch.setattr(Trainer, "step", stop)
    with pytest.raises(LongWork):
        cli.run(example.shortened())
    assert "quick teacher" in Path("RUN/table.md").read_text()
