"""The first part of the file: from an image of any size to the network's canvas, as `deploy` prepares it.

It is written in ONNX itself, since sizes must be rounded in float64 and the resize must be that of 8-bit pixels.
"""

import onnx
from onnx import TensorProto

from acclimate.data.batch import CANVAS_MULTIPLE
from acclimate.models.info import Preprocessing

OPSET = 18  # The first whose Resize antialiases.
IR_VERSION = 10

_FRAME = """
    <ir_version: {ir_version}, opset_import: ["": {opset}]>
    preparation (uint8[height, width, 3] image) => (float[1, 3, ?, ?] pixels, int64[1, 2] sizes, int64[2] original)
    <int64[1] first = {{0}}, int64[2] zeros = {{0, 0}}, int64[2] sides = {{2, 3}}, int64[2] leading = {{1, 3}},
     double one = {{1}}, double short_side = {{{short_side}}}, double max_side = {{{max_side}}},
     double rounding = {{{rounding}}}, {constants}>
    {{
        original = Shape<end=2>(image)
        real = Cast<to={float64}>(original)
        shortest = ReduceMin(real)
        longest = ReduceMax(real)
        by_short_side = Div(short_side, shortest)
        {limit}
        scale = Min(by_short_side, by_max_side)
        scaled = Mul(real, scale)
        raised = Add(scaled, rounding)
        positive = Max(raised, one)
        shape = Cast<to={int64}>(positive)
        whole_shape = Concat<axis=0>(leading, shape)

        channels = Transpose<perm=[2, 0, 1]>(image)
        batch = Unsqueeze(channels, first)
        {resize}
        {fit}
        pixels = Cast<to={float32}>(fitted)
    }}
"""
_LIMIT = "by_max_side = Div(max_side, longest)"
_LIMIT_OF_TILE = """
    stretched = Mul(short_side, longest)
    like_a_tile = Div(stretched, tile)
    rounded = Round(like_a_tile)
    bounded = Clip(rounded, one, max_side)
    is_smaller = Less(shortest, tile)
    limit = Where(is_smaller, bounded, max_side)
    by_max_side = Div(limit, longest)"""
_RESIZES = {
    "pillow-bilinear": """
        resized = Resize<mode="linear", antialias=1, exclude_outside=1>(batch, , , whole_shape)""",
    "torch-bilinear": f"""
        floats = Cast<to={TensorProto.FLOAT}>(batch)
        resized = Resize<mode="linear">(floats, , , whole_shape)""",
}
_PAD = """
    enough = Max(shape, least)
    beyond = Add(enough, almost)
    cells = Div(beyond, multiple)
    canvas = Mul(cells, multiple)
    margins = Sub(canvas, shape)
    pads = Concat<axis=0>(zeros, margins)
    fitted = Pad(resized, pads, , sides)
    sizes = Unsqueeze(shape, first)"""
_CROP = """
    margins = Sub(shape, square)
    starts = Div(margins, two)
    ends = Add(starts, square)
    fitted = Slice(resized, starts, ends, sides)
    sizes = Unsqueeze(square, first)"""


def canvas_multiple(rules: Preprocessing) -> int | None:
    """What the canvas's sides are multiples of, or None if it has one size."""
    if rules.crop_share is not None or rules.canvas == "square":
        return None
    return CANVAS_MULTIPLE if rules.canvas == "multiple-of-32" else 1


def preparation(rules: Preprocessing) -> onnx.ModelProto:
    """`image` to the `pixels` and `sizes` of `Images`, and the `original` height and width."""
    if rules.crop_share is None:
        short_side, max_side, fit = rules.image_size, rules.max_side, _PAD
        multiple, least = canvas_multiple(rules) or 1, rules.max_side if rules.canvas == "square" else CANVAS_MULTIPLE
        constants = f"int64 least = {{{least}}}, int64 multiple = {{{multiple}}}, int64 almost = {{{multiple - 1}}}"
    else:
        short_side, max_side, fit = round(rules.image_size / rules.crop_share), 2**53, _CROP
        constants = f"int64[2] square = {{{rules.image_size}, {rules.image_size}}}, int64 two = {{2}}"
    text = _FRAME.format(
        ir_version=IR_VERSION,
        opset=OPSET,
        float32=TensorProto.FLOAT,
        float64=TensorProto.DOUBLE,
        int64=TensorProto.INT64,
        short_side=short_side,
        max_side=max_side,
        rounding=0.5 if rules.resize == "pillow-bilinear" else 0,
        constants=constants + (f", double tile = {{{rules.tile}}}" if rules.tile else ""),
        limit=_LIMIT_OF_TILE if rules.tile else _LIMIT,
        resize=_RESIZES[rules.resize],
        fit=fit,
    )
    return onnx.parser.parse_model(text)
