"""ViTDet's backbone: a ViT that attends within windows, but for four blocks, and that knows relative positions."""

from typing import Any

import torch
import torch.nn.functional as F
from timm.layers import LayerNorm
from timm.models.vision_transformer import VisionTransformer
from timm.models.vision_transformer_sam import Attention, Block
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from acclimate.config import RcnnSpec
from acclimate.errors import InputError
from acclimate.models.backbones.plain import PLAIN_STRIDE, BlockBackbone
from acclimate.models.backbones.pretrained import Weights, without_classifier

# The side, in patches, that the tables of the global blocks are made for. Other sizes resample them.
_GLOBAL_GRID = 64


class RelativeAttention(Attention):
    """timm's attention, with the position bias as more channels of the queries and keys.

    The bias is a query's term for the key's row plus its term for the key's column, so a key need only carry its row
    and column, one-hot. That lets the fused kernels run, which never hold a [tokens, tokens] matrix.
    """

    def forward(self, x: Tensor) -> Tensor:
        """[N, H, W, C] to the same."""
        count, height, width, _ = x.shape
        q, k, v = self.qkv(x).view(count, height, width, 3, self.num_heads, -1).unbind(3)
        by_row = torch.einsum("nhwac,hkc->nhwak", q, _by_distance(self.rel_pos_h, height))
        by_column = torch.einsum("nhwac,wkc->nhwak", q, _by_distance(self.rel_pos_w, width))
        rows = torch.eye(height, dtype=k.dtype, device=k.device)[:, None, None].expand_as(by_row)
        columns = torch.eye(width, dtype=k.dtype, device=k.device)[:, None].expand_as(by_column)
        # The kernels want one width for all three, and a multiple of 8.
        spare = q.new_zeros(
            *q.shape[:-1], 0 if torch.compiler.is_exporting() else -(self.head_dim + height + width) % 8
        )
        q, k = torch.cat([q * self.scale, by_row, by_column, spare], -1), torch.cat([k, rows, columns, spare], -1)
        v = F.pad(v, (0, q.shape[-1] - self.head_dim))
        q, k, v = (part.flatten(1, 2).transpose(1, 2) for part in (q, k, v))
        mixed = F.scaled_dot_product_attention(q, k, v, scale=1)
        return self.proj(mixed[..., : self.head_dim].transpose(1, 2).reshape(x.shape))


def _by_distance(table: Tensor, extent: int) -> Tensor:
    """[extent, extent, C]: the table's row for each query and key. timm's form would fix `extent` in an export."""
    if len(table) != 2 * extent - 1:
        table = F.interpolate(table.T[None], [2 * extent - 1], mode="linear")[0].T
    places = torch.arange(extent, device=table.device)
    return table[places[:, None] - places + (extent - 1)]


class _Network(nn.Module):
    def __init__(self, spec: RcnnSpec, vit: Any) -> None:
        super().__init__()
        assert spec.attention_window is not None
        width, depth, first = vit.embed_dim, len(vit.blocks), vit.blocks[0]
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, width, PLAIN_STRIDE, PLAIN_STRIDE)})
        self.pos_embed = nn.Parameter(
            nn.init.trunc_normal_(torch.empty(1, *vit.patch_embed.grid_size, width), std=0.02)
        )
        self.blocks = nn.ModuleList()
        for number, drop_path in enumerate(torch.linspace(0, spec.drop_path, depth, device="cpu").tolist(), 1):
            window = spec.attention_window if number % max(1, depth // 4) else 0
            ratio, heads = first.mlp.fc1.out_features / width, first.attn.num_heads
            block = Block(width, heads, ratio, drop_path=drop_path, norm_layer=LayerNorm, window_size=window)
            grid = window or _GLOBAL_GRID
            block.attn = RelativeAttention(width, heads, use_rel_pos=True, input_size=(grid, grid))
            self.blocks.append(block)


class VitDet(BlockBackbone):
    """Of the size of `vit`, the outline of one of timm's ViTs. `weights` are that network's, or None for random."""

    def __init__(self, spec: RcnnSpec, weights: Weights | None, vit: Any) -> None:
        super().__init__()
        fits = type(vit) is VisionTransformer and vit.patch_embed.patch_size == (PLAIN_STRIDE, PLAIN_STRIDE)
        if fits:
            self.net = _Network(spec, vit)
            learned = {name for name in self.net.state_dict() if "rel_pos" not in name}
            fits = learned == {name for name in vit.state_dict() if not name.startswith(("cls_", "norm.", "fc_norm."))}
        if not fits:
            raise InputError(
                f"detector.attention_window needs a plain ViT with 16 px patches, and {spec.backbone} is none."
            )
        self.channels, self.checkpointing = [vit.embed_dim], spec.checkpointing
        if weights is not None:
            given = without_classifier(weights, vit, spec.backbone)
            places = self.net.pos_embed.shape
            given["pos_embed"] = given["pos_embed"][:, -places[1] * places[2] :].reshape(places)
            self.net.load_state_dict(self.net.state_dict() | {name: given[name] for name in learned})

    def forward(self, pixels: Tensor) -> list[Tensor]:
        patches = self.net.patch_embed.proj(pixels)
        # Not timm's resampling, which antialiases: the published weights were trained without.
        places = F.interpolate(self.net.pos_embed.permute(0, 3, 1, 2), patches.shape[2:], mode="bicubic")
        tokens = (patches + places).permute(0, 2, 3, 1)
        for block in self.net.blocks:
            tokens = checkpoint(block, tokens, use_reentrant=False) if self.checkpointing else block(tokens)
        return [tokens.permute(0, 3, 1, 2)]
