"""Operations on padded batches of boxes, in float32. Boxes are (x1, y1, x2, y2) on the last axis."""

from torch import Tensor


def clip(boxes: Tensor, sizes: Tensor) -> Tensor:
    """Boxes [N, M, 4] to their images' heights and widths [N, 2]."""
    return boxes.clamp(min=0).minimum(far_corners(sizes))


def far_corners(sizes: Tensor) -> Tensor:
    """From heights and widths [N, 2], each image's largest coordinates [N, 1, 4]."""
    return sizes.flip(1).repeat(1, 2)[:, None]


def has_area(boxes: Tensor) -> Tensor:
    """False too for a box with a NaN."""
    return (boxes[..., 2:] > boxes[..., :2]).all(-1)


def pick(values: Tensor, indices: Tensor) -> Tensor:
    """From each image's rows [N, M, ...], those at its indices [N, K]."""
    trailing = values.shape[2:]
    return values.gather(1, indices.view(*indices.shape, *(1 for _ in trailing)).expand(-1, -1, *trailing))
