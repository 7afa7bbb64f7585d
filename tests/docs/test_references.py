"""Whatever a page names must exist: pages, headings, files, functions, options and settings."""

import contextlib
import io
import re
from functools import cache

import pytest
from docs.pages import CHANGELOG, PAGES, README, ROOT, anchors, arguments_in, links, shell_lines, spans

from acclimate import cli
from acclimate.config import SPECS, Config, Section

PACKAGE = ROOT / "src" / "acclimate"
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


@cache
def help_of(*command):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert cli.run([*command, "--help"]) == 0
    return printed.getvalue()


def commands():
    return {name for name in cli.app if not name.startswith("-")}


def lines_of(page):
    return shell_lines(page) + [span.split() for span in spans(page)]


@pytest.mark.parametrize("page", [*PAGES, CHANGELOG], ids=lambda page: page.name)
def test_links_lead_to_files_headings_and_definitions(page):
    for target, code in links(page):
        if "://" in target:
            continue
        name, _, anchor = target.partition("#")
        file = page.parent / name if name else page
        assert file.exists(), target
        assert not anchor or anchor in anchors(file), target
        if file.suffix == ".py" and not code.endswith(".py"):
            for part in re.findall(r"\w+", code):
                assert re.search(rf"(def|class) {part}\b|\n{part}(:| =)", file.read_text()), (target, code)


def test_the_readmes_table_lists_every_page():
    table = "".join(line for line in README.read_text().splitlines() if line.startswith("| ["))
    assert [page for page in [*PAGES[1:], CHANGELOG] if f"({page.relative_to(ROOT)})" not in table] == []


def test_ci_calls_the_readmes_test_command():
    assert ["scripts/test"] in shell_lines(README)
    assert "\nscripts/test" in (ROOT / ".ci" / "run").read_text()


def test_the_changelog_begins_with_this_version():
    version = re.search(r'^version = "(.*)"', (ROOT / "pyproject.toml").read_text(), re.MULTILINE)[1]
    assert re.search(r"^## (.*)", CHANGELOG.read_text(), re.MULTILINE)[1] == version


@each_page
def test_the_projects_files_exist(page):
    folders = {entry.name for base in (ROOT, PACKAGE) for entry in base.iterdir() if entry.is_dir()}
    folders -= {".venv", "build", "dist", "runs", "data", "translation"}  # These also name what users have.
    named = {word for words in lines_of(page) for word in words if re.fullmatch(r"[\w.-]+/[\w./-]+", word)}
    ours = [name for name in named if name.partition("/")[0] in folders or name.endswith(".py")]
    assert [name for name in ours if not any((base / name).exists() for base in (ROOT, ROOT / "src", PACKAGE))] == []
    modules = {file.name for base in ("src", "tests", "benchmarks") for file in (ROOT / base).rglob("*.py")}
    assert {span for span in spans(page) if re.fullmatch(r"\w+\.py", span)} - modules == set()


@each_page
def test_commands_and_options_exist(page):
    scripts = "".join(script.read_text() for script in ROOT.glob("benchmarks/**/*.py"))
    for words in lines_of(page):
        if arguments := arguments_in(words):
            assert arguments[0] in commands() or arguments[0] in ("--help", "--version", "COMMAND"), words
            known = help_of(arguments[0]) if arguments[0] in commands() else help_of()
        elif words[:1] == ["python"] and words[1].startswith("benchmarks/"):
            arguments, known = words, (ROOT / words[1]).read_text()
        elif words and (words[0] in commands() or words[0].startswith("--")):
            arguments, known = words, "".join(map(help_of, commands())) + scripts
        else:
            continue
        assert options_in(" ".join(arguments)) <= options_in(known) | {"--help"}, words


@each_page
def test_settings_exist(page):
    sections = {
        name: {*type(field.default).model_fields}
        for name, field in Config.model_fields.items()
        if isinstance(field.default, Section)
    }
    sections["detector"] = {name for spec in SPECS.values() for name in spec.model_fields}
    named = re.findall(r"(?<![\w/])(\w+)\.(\w+)", " ".join(spans(page)))
    keys = {(section, key) for section, key in named if section in sections and key not in ("json", "py", "md")}
    assert {(section, key) for section, key in keys if key not in sections[section]} == set()
