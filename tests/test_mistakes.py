"""What a newcomer mistypes, in a shell or in Python. None of these calls gets as far as reading a file."""

import inspect
import shlex
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pytest
import torch

import acclimate
from acclimate.cli import run
from acclimate.cli.parser import COMMANDS, help_of
from acclimate.commands.arguments import arguments_of, checked
from acclimate.data.classes import parse_class_map
from acclimate.options import Precision

FUNCTIONS = [*COMMANDS.values(), acclimate.load]


@pytest.fixture
def refusal(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def of(line):
        assert run(shlex.split(line)) == 2, line
        out, errors = capsys.readouterr()
        assert (out, errors.count("\n"), list(tmp_path.iterdir())) == ("", 1, []), line
        return errors

    return of


def required(function):
    return {name: "x" for name, one in arguments_of(function).items() if one.parameter.default is one.parameter.empty}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("adpat", "no command 'adpat'. Did you mean adapt?"),
        ("help adapt", "Did you mean --help?"),
        ("infer", "report, translate, diagnose."),
        ("adapt --source a --target b", "--out is missing. Pass the run folder."),
        ("adapt --output run", "no option --output. Did you mean --out?"),
        ("adapt --out run --stesp=3", "no option --stesp. Did you mean --steps?"),
        ("adapt --out run --lr 0.1", "no option --lr. `acclimate adapt --help`"),
        ("adapt -out run", "Did you mean --out?"),
        ("adapt --out run --minutes", "--minutes needs a value."),
        ("adapt --out run --set --steps 3", "--set needs a value."),
        ("adapt --out run --minutes 10m", "--minutes '10m': give a number"),
        ("adapt --out run --steps 2.5", "--steps '2.5': give a whole number"),
        ("adapt --out run --precision bf61", 'Did you mean "bf16"?'),
        ("adapt --out run --source my labels.json", "'labels.json' is left over"),
        ("adapt --out '' --overwrite", "--out '': give one path."),
        ("train --out run --target b", "Use adapt."),
        ("check", "DATA is missing."),
        ("check --class-map a=b labels.json", "Put paths before --class-map"),
        ("predict run a.jpg b.jpg --out c.json", "'b.jpg' is left over: predict takes MODEL and IMAGES"),
        ("demo --device gpu", "use auto, cpu, cuda"),
        ("demo --seed -1", "seed"),
        ("demo --weights imagnet", "Did you mean imagenet?"),
        ("evaluate labels.json run", "Put the name of its option before it"),
    ],
)
def test_a_mistyped_command_line_gets_one_line_with_the_remedy(refusal, line, words):
    assert words in refusal(line)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_has_help_and_is_suggested_for_its_typo(refusal, command):
    for name, argument in arguments_of(COMMANDS[command]).items():
        assert help_of(argument).endswith("."), name
        option = "--" + name.replace("_", "-")
        assert f"Did you mean {option}?" in refusal(f"{command} {option[:3]}{option[2:]} 1")


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_every_keyword_refuses_its_typo_and_a_value_of_no_use(function):
    for name, argument in arguments_of(function).items():
        with pytest.raises(acclimate.InputError, match=f"Did you mean {name}\\?"):
            function(**required(function), **{name[0] + name: 1})
        if argument.kind.placeholder != "NAME":  # Anything has a name, such as a torch.device.
            with pytest.raises(acclimate.InputError, match=f"^{argument.label} .*: give "):
                function(**required(function) | {name: object()})


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"overwrite": "no"}, "--overwrite 'no': give True or False."),
        ({"steps": True}, "--steps True: give a whole number"),
        ({"source": ["a.json", "b.json"]}, "give one path."),
        ({"precision": "bf61"}, "give one of auto, fp32, bf16, fp16. Did you mean bf16?"),
        ({"epochs": 3}, "train() has no argument 'epochs'. It takes out, source"),
    ],
    ids=str,
)
def test_a_wrong_python_value_is_refused_with_the_remedy(tmp_path, keywords, words):
    with pytest.raises(acclimate.InputError) as refused:
        acclimate.train(out=tmp_path, **keywords)
    assert words in str(refused.value)


@checked
def echo(
    out: Path | str,
    *,
    steps: int = 1,
    minutes: float = 1,
    device: str = "auto",
    precision: Precision = "auto",
    names: list[str] | None = None,
):
    return out, steps, minutes, device, precision, names


@pytest.mark.parametrize("pairs", [{"a": None}, MappingProxyType({"a": None}), ("a=",), np.array(["a="]), "a="])
def test_pairs_may_be_a_mapping_several_texts_or_one(pairs):
    assert parse_class_map(arguments_of(acclimate.check)["class_map"].converted(pairs)) == {"a": None}


def test_values_arrive_as_the_signature_has_them():
    home = Path.home()
    passed = echo(Path("~/a"), steps=np.int64(3), minutes=np.float32(0.5), device=torch.device("cpu"), names="one")
    assert passed == (home / "a", 3, 0.5, "cpu", "auto", ["one"])
    typed = echo("~/a", steps="1e3", minutes="2", precision=None, names=(Path("a.yaml"), "b"))
    assert typed == (str(home / "a"), 1000, 2, "auto", "auto", ["a.yaml", "b"])
    assert echo("~draft.json", steps=str(2**63 - 1))[:2] == ("~draft.json", 2**63 - 1)
    assert list(inspect.signature(echo).parameters)[:2] == ["out", "steps"]
