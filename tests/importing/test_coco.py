"""The COCO weights' download and cache, against a server on this machine with a file of the same layout."""

import hashlib
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from importing import seeded
from importing.cases import weights, zoo_contents

import acclimate
from acclimate import InputError
from acclimate.config.presets import model_preset, preset_names
from acclimate.importing import coco, download
from acclimate.importing.coco import COCO_FILES, coco_model
from acclimate.importing.download import PublicFile, fetch

_PREDICTOR = {
    "cls_score.weight": (81, 32),
    "cls_score.bias": (81,),
    "bbox_pred.weight": (320, 32),
    "bbox_pred.bias": (320,),
}
STATE = weights("resnet") | seeded.weights({f"roi_heads.box_predictor.{n}": shape for n, shape in _PREDICTOR.items()})
DATA = pickle.dumps(zoo_contents(STATE), protocol=2)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        fault = self.server.fault
        if fault == "missing":
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(DATA)))
        self.end_headers()
        self.wfile.write(DATA[:1000])
        time.sleep({"stalled": 0.5, "slow": 0.2}.get(fault, 0))
        if fault not in ("truncated", "stalled"):
            self.wfile.write(DATA[1000:][::-1] if fault == "altered" else DATA[1000:])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}/model_final.pkl"
        server.requests, server.fault = 0, None
        server.file = PublicFile(url, "sha256", hashlib.sha256(DATA).hexdigest())
        monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(coco, "COCO_FILES", {"rcnn-r50": server.file})
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def cached(file):
    return [path.name for path in file.path.parent.iterdir() if path.suffix != ".lock"]


def test_downloaded_once_into_the_cache(server, tmp_path):
    coco_model("rcnn-r50")
    model = coco_model("rcnn-r50")
    assert server.requests == 1
    assert (tmp_path / "torch/hub/checkpoints/model_final.pkl").read_bytes() == DATA
    assert torch.equal(model.detector.head.classifier.weight, STATE["roi_heads.box_predictor.cls_score.weight"])
    assert [(c.name, c.id) for c in model.info.classes[::79]] == [("person", 1), ("toothbrush", 90)]


def test_a_run_starts_from_them(server, scenes, tmp_path):
    source, few = scenes / "source.json", {"detector.sampled_regions": 16, "detector.proposals": 30}
    acclimate.train(
        source=source, out=tmp_path / "run", model="rcnn-r50", steps=1, image_size=96, device="cpu", set=few
    )
    stem = acclimate.load(tmp_path / "run", device="cpu").detector.backbone.stem[0]
    assert torch.equal(stem.weight, STATE["backbone.bottom_up.stem.conv1.weight"])


@pytest.mark.parametrize(
    ("fault", "words"),
    [("missing", "404"), ("truncated", "after 1,000 of"), ("stalled", "timed out"), ("altered", "checksum")],
)
def test_a_failure_names_its_cause_and_the_ways_out_and_leaves_nothing(fault, words, server, monkeypatch):
    server.fault = fault
    if fault == "stalled":
        monkeypatch.setattr(download, "STALL_SECONDS", 0.1)
    with pytest.raises(InputError, match=words) as raised:
        coco_model("rcnn-r50")
    assert all(part in str(raised.value) for part in (server.file.url, "--weights FILE", "--weights imagenet"))
    assert cached(server.file) == []


def test_no_connection(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(InputError, match=r"refused(.|\n)*--weights imagenet"):
        coco_model("rcnn-r50")


def test_what_a_killed_download_or_another_program_left_is_replaced(server):
    file = replace(server.file, algorithm="md5", digest=hashlib.md5(DATA).hexdigest()[:6])
    file.path.parent.mkdir(parents=True)
    for name in (file.path.name, f".{file.path.name}.0123abcd.tmp"):
        file.path.with_name(name).write_bytes(DATA[:1000])
    assert fetch(file).read_bytes() == DATA
    assert cached(file) == [file.path.name]


def test_several_at_once_share_one_download(server):
    server.fault = "slow"
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda file: fetch(file).read_bytes() == DATA, [server.file] * 3)) == [True] * 3
    assert server.requests == 1


def test_the_presets_that_start_from_coco_are_those_with_a_file():
    assert {name for name in preset_names("models") if model_preset(name).weights == "coco"} == COCO_FILES.keys()
