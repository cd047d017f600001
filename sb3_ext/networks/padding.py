"""What lies beyond a board's edge: zeros, or the opposite edge of a board that wraps round."""

import torch as th
from torch import nn

PADDING_MODES = ("zeros", "circular")


def padded(board: th.Tensor, margin: int, padding_mode: str) -> th.Tensor:
    """[B, H + 2 * margin, W + 2 * margin, C] from [B, H, W, C]."""
    if padding_mode == "zeros":
        return nn.functional.pad(board, (0, 0, margin, margin, margin, margin))
    board = th.cat([board[:, -margin:], board, board[:, :margin]], dim=1)
    return th.cat([board[:, :, -margin:], board, board[:, :, :margin]], dim=2)


class _CircularConv(nn.Conv2d):
    """Torch's own circular padding would leave the channels-last format."""

    def forward(self, planes: th.Tensor) -> th.Tensor:
        wrapped = padded(planes.permute(0, 2, 3, 1), self.kernel_size[0] // 2, "circular")
        return super().forward(wrapped.permute(0, 3, 1, 2))


def same_size_conv(n_in: int, n_out: int, padding_mode: str, size: int = 3, bias: bool = True) -> nn.Conv2d:
    """:param size: odd, and at least 3"""
    if padding_mode == "circular":
        return _CircularConv(n_in, n_out, size, bias=bias)
    return nn.Conv2d(n_in, n_out, size, padding=size // 2, bias=bias)
