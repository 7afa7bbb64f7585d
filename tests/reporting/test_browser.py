"""The page in headless Chromium."""

import json
import shutil
from contextlib import contextmanager

import pytest
from class_scenes import write_domains
from playwright.sync_api import sync_playwright
from tiny_runs import options

import acclimate
from acclimate.reporting.evidence import evidence_in

CHROMIUM = next(filter(None, map(shutil.which, ("chromium-headless-shell", "chromium", "chromium-browser"))), None)
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
NAMES = [
    "</script><script>window.ran = 1</script><!--",
    "\"'><img src=x onerror=ran=1> {{ 7*7 }}",
    "$\\x$ 魚" + 60 * "w",
]
FILE_NAME = "<img src=x onerror=ran=1>&amp;"

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium: apt-get install chromium-headless-shell")


@contextmanager
def opened(run):
    """A page must ask for nothing but itself, give no error, run no name as a script, and fit a phone."""
    address, requests, errors = (run / "report.html").as_uri(), [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE).new_page(offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(address)
        yield page
        page.evaluate("document.querySelectorAll('details').forEach((one) => one.open = true)")
        page.evaluate("Promise.all([...document.images].map((image) => image.decode()))")
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[window.ran, document.scripts.length]") == [None, 2]
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert errors == []


def slide(page, threshold):
    page.locator("#threshold").evaluate("(s, to) => { s.value = to; s.dispatchEvent(new Event('input')) }", threshold)


def test_a_detectors_page(scenes, tmp_path):
    data, out = shutil.copytree(scenes, tmp_path / "data"), tmp_path / FILE_NAME
    for file in (data / f"{name}.json" for name in ("source", "val", "target", "test")):  # Other tests add more.
        labels = json.loads(file.read_text())
        for category, name in zip(labels["categories"], NAMES, strict=True):
            category["name"] = name
        for image in labels["images"]:
            old = data / image["file_name"]
            image["file_name"] = str(old.rename(old.with_name(FILE_NAME + old.name)).relative_to(data))
        file.write_text(json.dumps(labels))
    acclimate.adapt(**options(data, out, target_test=data / "test.json"))
    gallery = evidence_in(out / "report.html").gallery

    with opened(out) as page:
        assert page.inner_text("h1") == FILE_NAME
        assert set(page.locator("#classes tr bdi").all_text_contents()) == {"All classes", *NAMES}
        assert set(page.locator("[data-kind=mix] bdi").all_text_contents()) & set(NAMES)
        assert page.locator("#views img").count() == 8
        assert float(page.input_value("#threshold")) == pytest.approx(gallery.threshold)
        assert list(gallery.groups) == ["sample", "changed", "unsure"]
        for group, indices in reversed(gallery.groups.items()):
            page.click(f"[data-group={group}]")
            examples = [gallery.examples[index] for index in indices]
            assert page.locator("#examples figcaption").all_text_contents() == [example.name for example in examples]
            scores = sorted(mark[5] for example in examples for mark in example.before + example.after)
            for threshold in (0.05, *scores[len(scores) // 2 :][:1], 1):
                slide(page, threshold)
                assert page.locator("#examples .box:visible").count() == sum(score >= threshold for score in scores)
        assert FILE_NAME in examples[0].name
        page.check("#truth")
        assert page.locator("#examples .box:visible").count() == 2 * sum(len(example.truth) for example in examples)

        true_box, picture = (page.locator(f"#examples {part}").first.bounding_box() for part in (".true", "img"))
        place = [1000 * (true_box[a] - picture[a]) / picture[side] for a, side in (("x", "width"), ("y", "height"))]
        assert place == pytest.approx(examples[0].truth[0][:2], abs=2)


def test_a_classifiers_page(tmp_path):
    data, out = write_domains(tmp_path / "data", per_class=4), tmp_path / "run"
    for folder in data.glob("*/across"):
        folder.rename(folder.with_name(FILE_NAME))
    sets = {"source": "source", "source_val": "val", "target": "target", "target_test": "test"}
    settings = {"model": "test_resnet", "weights": "none", "method": "mean-teacher", "device": "cpu", "image_size": 32}
    settings |= {"burn_in_steps": 2, "steps": 2, "batch_size": 4, "precision": "fp32", "set": {"distill.threshold": 0}}
    acclimate.adapt(**{role: data / name for role, name in sets.items()}, **settings, out=out)
    confusion = acclimate.evaluate(data / "test", model=out, device="cpu").confusion

    with opened(out) as page:
        matrix = page.locator(".confusion").first
        assert [int(text or 0) for text in matrix.locator("td:not(.corner)").all_text_contents()] == [*confusion.flat]
        assert FILE_NAME in matrix.locator("[scope=row]").all_text_contents()
        assert page.locator("#examples figure").first.locator(".answer span:first-child").all_text_contents() == [
            *("Before", "After", "True")
        ]
        assert page.locator("#examples .wrong").count() > 0 == page.locator("#examples .below").count()
        slide(page, 1)
        assert page.locator("#examples .below").count() == 2 * confusion.sum()
        assert page.locator("#views figure").count() == 4
