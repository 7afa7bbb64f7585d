"""Tiny classifiers, and the options of tiny runs with them."""

TEACHER = {"detector.backbone_options": {"layers": [2, 2, 2, 2]}}


def options(domains, out, set=None, **changes):
    """A `test_resnet` of twice the depth, which with `student="test_resnet"` teaches one of the usual depth."""
    base = {"source": domains / "source", "source_val": domains / "val", "target": domains / "target", "out": out}
    base |= {"model": "test_resnet", "weights": "none", "device": "cpu", "precision": "fp32", "image_size": 48}
    values = {
        key: value for key, value in (base | {"batch_size": 8, "steps": 6} | changes).items() if value is not None
    }
    is_new = values.get("model") == "test_resnet"
    return values | {"set": (TEACHER if is_new else {}) | (set or {})}
