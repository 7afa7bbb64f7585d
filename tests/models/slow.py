"""Faster R-CNN's stages in their slow, obvious form: dense, and one image at a time."""

import math

import torch
import torch.nn.functional as F
from torchvision.ops import box_iou, nms, roi_align

STRIDES = (4, 8, 16, 32, 64)


def anchors(shapes, smallest, ratios):
    boxes = []
    for level, ((height, width), stride) in enumerate(zip(shapes, STRIDES, strict=True)):
        widths = [smallest * 2**level / math.sqrt(ratio) for ratio in ratios]
        around = torch.tensor([[-w / 2, -w * r / 2, w / 2, w * r / 2] for w, r in zip(widths, ratios, strict=True)])
        boxes += [around + stride * torch.tensor([x, y, x, y]) for y in range(height) for x in range(width)]
    return torch.cat(boxes)


def dense_rpn(rpn, maps):
    """For each level, logits [N, anchors] and deltas [N, anchors, 4], ordered row, column, ratio."""
    logits, deltas = [], []
    for level in maps:
        for conv in rpn.earlier:
            level = F.conv2d(level, conv.weight, conv.bias, padding=1).relu()
        hidden = F.conv2d(level, rpn.conv.weight, rpn.conv.bias, padding=1).relu().permute(0, 2, 3, 1)
        logits.append(rpn.objectness(hidden).reshape(len(level), -1))
        deltas.append(rpn.deltas(hidden).reshape(len(level), -1, 4))
    return logits, deltas


def decode(deltas, references, weights, size):
    """Deltas [M, 4] to boxes that are clipped to the image's height and width."""
    dx, dy, dw, dh = (deltas / torch.tensor(weights)).T
    x1, y1, x2, y2 = references.T
    x, y = (x1 + x2) / 2 + dx * (x2 - x1), (y1 + y2) / 2 + dy * (y2 - y1)
    w, h = (x2 - x1) * dw.exp().clamp(max=1000 / 16), (y2 - y1) * dh.exp().clamp(max=1000 / 16)
    boxes = torch.stack([x - w / 2, y - h / 2, x + w / 2, y + h / 2], 1)
    return boxes.clamp(min=0).minimum(torch.tensor([size[1], size[0]] * 2))


def has_area(boxes):
    return (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])


def suppress(boxes, scores, groups, valid, overlap, most):
    """The indices of one image's best survivors."""
    kept = []
    for group in groups.unique():
        members = ((groups == group) & valid).nonzero()[:, 0]
        kept += members[nms(boxes[members], scores[members], overlap)].tolist()
    return sorted(kept, key=lambda index: -scores[index].item())[:most]


def label_anchors(anchor_boxes, corners):
    """1 for positive, 0 for negative and -1 for ignored."""
    labels = torch.zeros(len(anchor_boxes), dtype=torch.long)
    if len(corners):
        overlaps = box_iou(corners, anchor_boxes)
        labels[overlaps.amax(0) >= 0.3] = -1
        labels[overlaps.amax(0) >= 0.7] = 1
        for of_box in overlaps:
            labels[of_box >= of_box.max() * (1 - 1e-4)] = 1
    return labels


def pool(maps, boxes, canonical_size):
    """Boxes [N, R, 4] to [N, R, 49 * C], ordered row, column, channel."""
    pooled = []
    for image, of_image in enumerate(boxes):
        for box in of_image:
            side = math.sqrt((box[2] - box[0]) * (box[3] - box[1]))
            level = min(max(math.floor(4 + math.log2(side / canonical_size + 1e-8)), 2), 5)
            bins = roi_align(maps[level - 2][image, None], [box[None]], 7, 2.0**-level, sampling_ratio=0, aligned=True)
            pooled.append(bins[0].permute(1, 2, 0).flatten())
    return torch.stack(pooled).unflatten(0, boxes.shape[:2])
