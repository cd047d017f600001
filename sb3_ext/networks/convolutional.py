"""What whole-board convolutional networks share: their input, and the choice of a head that suits the actions."""

from collections.abc import Mapping

import torch as th
from torch import nn

from sb3_ext.core.packing import Packed
from sb3_ext.networks.bfloat16 import bfloat16_convolutions_pay, in_bfloat16, with_padding_rows
from sb3_ext.networks.board_heads import CellHead, Encoded, FlatHead, PlaceScores, Sizes
from sb3_ext.networks.network import BoardNetwork, Input, as_float, mlp
from sb3_ext.networks.padding import PADDING_MODES, same_size_conv
from sb3_ext.util.errors import InputError, as_count, check_choice, check_flag

_FEW_PLANES = 4


def _seems_channels_first(board: Input) -> bool:
    """For an image as SB3 hands it over, a square after the first axis, or a first axis too short for a side."""
    first, *others = board.shape
    is_image = board.byte_limits is not None and bool((board.byte_limits == 255).all())
    if first < min(others) and (is_image or first <= _FEW_PLANES):
        return True
    return others[0] == others[1] != first


class ConvolutionalNetwork(BoardNetwork):
    """A stem, the subclass's `body`, then a `CellHead` for a grid of actions or a `FlatHead` for any others.

    :param width: channels into and out of the body
    :param pooled_width: channels that the body gives the critic
    :param mixed_precision: run the body in bfloat16 on a GPU, and in training on a processor that gains by it
    :param stem_size: the side of the first convolution; by default 1 for a grid of actions, and else 3
    :param padding_mode: "circular" for a board that wraps round
    :param channels_first: the board is [C, H, W]; by default its shape decides
    :param head_channels: what a flat head keeps of each tile
    :param points_at: the first options of flat actions are the board's "tiles", "rows" or "columns"
    """

    head: CellHead | FlatHead

    def __init__(
        self,
        inputs: Mapping[str, Input],
        grid: tuple[int, ...],
        width: int,
        pooled_width: int,
        *,
        head_width: int = 128,
        mixed_precision: bool = False,
        stem_size: int | None = None,
        padding_mode: str = "zeros",
        channels_first: bool | None = None,
        head_channels: int = 8,
        points_at: str | None = None,
    ) -> None:
        super().__init__(inputs, grid)
        if grid and (channels_first or points_at):
            raise InputError("channels_first and points_at are for flat actions, and these are a MultiDiscreteArray.")
        self.mixed_precision = check_flag("mixed_precision", mixed_precision)
        check_choice("padding_mode", padding_mode, PADDING_MODES)
        self.padding_mode = padding_mode
        shape = self._adopt_layout(inputs["obs"], channels_first if not grid else False)
        if stem_size is None:
            stem_size = 1 if grid else 3
        self.stem = self._new_stem(shape, width, as_count("stem_size", stem_size))
        self.stem_globals = nn.Linear(self.n_globals + 1, width, bias=False)

        sizes = Sizes(shape, width, pooled_width, self.n_globals + 1)
        head_width = as_count("head_width", head_width)
        if grid:
            self.head = CellHead(sizes, head_width, padding_mode)
            critic_sizes: tuple[int, ...] = (256, 128)
        else:
            self.head = FlatHead(sizes, head_width, as_count("head_channels", head_channels), points_at)
            critic_sizes = (head_width,)
        self.critic = mlp((self.head.overview_size, *critic_sizes))
        self.passed_on = self.head.passed_on
        self.cell_features = head_width + self.passed_on
        self.board_features = critic_sizes[-1]

    def _check_board(self, board: Input | None, grid: tuple[int, ...]) -> None:
        if grid:
            super()._check_board(board, grid)
        elif board is None or len(board.shape) not in (2, 3) or board.n_classes:
            raise InputError(
                f"{type(self).__name__} needs a Box 'obs' that is a board: [H, W, C], [C, H, W] or [H, W]; "
                f"got {board and board.shape}. MlpPolicy takes any space."
            )

    def _adopt_layout(self, board: Input, channels_first: bool | None) -> tuple[int, ...]:
        """Returns (H, W, C)."""
        self.channels_first = False
        if len(board.shape) == 2:
            return (*board.shape, 1)
        if channels_first is None:
            channels_first = _seems_channels_first(board)
        self.channels_first = check_flag("channels_first", channels_first)
        return (*board.shape[1:], board.shape[0]) if channels_first else board.shape

    def _new_stem(self, shape: tuple[int, ...], width: int, size: int) -> nn.Module:
        widest = 2 * min(shape[:2]) + 1
        if size % 2 == 0 or size > widest:
            raise InputError(f"stem_size must be odd, and at most {widest} on this board; got {size}.")
        if size == 1:
            return nn.Linear(shape[2], width, bias=False)
        return same_size_conv(shape[2], width, self.padding_mode, size, bias=False)

    @classmethod
    def fixed_shapes(cls, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, tuple[int, ...]]:
        """A flat head has weights for each tile."""
        return dict(shapes) if len(shapes["mask"]) == 1 else super().fixed_shapes(shapes)

    def make_head(self, n_options: int, depth: int = 1) -> nn.Module:
        if not self.passed_on:
            return super().make_head(n_options, depth)
        return PlaceScores(self.cell_features - self.passed_on, self.passed_on, n_options, depth)

    def body(self, features: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        """From [B, width, H, W], features of that shape, and those [B, pooled_width, h, w] that the critic averages."""
        raise NotImplementedError

    def _board(self, batch: Packed) -> th.Tensor:
        """[B, H, W, C]"""
        board = as_float(batch.per_row["obs"], self.plane_scale)
        if board.dim() == 3:
            return board.unsqueeze(3)
        return board.permute(0, 2, 3, 1).contiguous() if self.channels_first else board

    def _stem(self, board: th.Tensor) -> th.Tensor:
        """[B, H, W, width]"""
        if isinstance(self.stem, nn.Linear):
            return self.stem(board)
        return self.stem(board.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)

    def _encode(self, board: th.Tensor, summary: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        stem = (self._stem(board) + self.stem_globals(summary)[:, None, None]).relu()
        # Permuting [B, H, W, C] moves no memory: this is torch's channels-last format.
        return self.body(stem.permute(0, 3, 1, 2))

    def forward(self, batch: Packed) -> tuple[th.Tensor, th.Tensor]:
        board = self._board(batch)
        summary = self.globals_of(batch)
        if self.mixed_precision and board.is_cuda:
            planes, coarse = in_bfloat16(self._encode, board, summary)
        elif self.mixed_precision and bfloat16_convolutions_pay(board):
            padded = in_bfloat16(self._encode, with_padding_rows(board), with_padding_rows(summary))
            planes, coarse = (features[: len(board)] for features in padded)
        else:
            planes, coarse = self._encode(board, summary)
        cells, overview = self.head(Encoded(board, planes, coarse.float().mean(dim=(2, 3)), summary), batch)
        return cells, self.critic(overview)


def conv(n_in: int, n_out: int, padding_mode: str) -> nn.Sequential:
    return nn.Sequential(same_size_conv(n_in, n_out, padding_mode), nn.ReLU(inplace=True))
