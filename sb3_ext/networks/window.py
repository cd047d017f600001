"""A large convolution, evaluated only at the cells that act."""

from collections.abc import Mapping, Sequence

import torch as th
from torch import nn

from sb3_ext.core.packing import Packed
from sb3_ext.core.unit_lists import FarView, Window
from sb3_ext.networks.bfloat16 import bfloat16_pays, in_bfloat16, joined_inputs
from sb3_ext.networks.far_view import LEVEL_SCALE, far_levels, parse_far_view
from sb3_ext.networks.network import BoardNetwork, Input, as_float, mlp
from sb3_ext.util.errors import InputError, as_count, as_counts, check_flag

_SUM_SCALE = 0.1  # about ten cells act, so their sum stays near one cell's scale


class WindowNetwork(BoardNetwork):
    """One MLP, shared by all cells, reads the window around each and the board's globals.

    The critic reads the globals and the sum of the cells' features.

    :param window: side of the square that a cell sees; beyond the board's edge it holds zeros
    :param window_planes: only the first so many planes are read across the window, and the rest at
        its centre alone. By default all are.
    :param net_arch: layer widths of the shared MLP
    :param bfloat16: whether training may run that MLP in bfloat16, on a processor with AMX
    :param far_planes: the planes that each cell also sees across the whole board, as a `FarView`
    :param far_blocks: the sides of that view's blocks
    """

    input_scale: th.Tensor
    # For one that was pickled without them.
    allows_bfloat16 = True
    far_view: FarView | None = None

    def __init__(
        self,
        inputs: Mapping[str, Input],
        grid: tuple[int, ...],
        window: int = 7,
        window_planes: int | None = None,
        net_arch: Sequence[int] = (192, 192),
        activation_fn: type[nn.Module] = nn.ReLU,
        bfloat16: bool = True,
        far_planes: Sequence[int] = (),
        far_blocks: Sequence[int] = (3, 9, 27),
    ) -> None:
        super().__init__(inputs, grid)
        self.allows_bfloat16 = check_flag("bfloat16", bfloat16)
        self.window = as_count("window", window)
        net_arch = as_counts("net_arch", net_arch, shortest=1)
        if self.window % 2 == 0:
            raise InputError(f"window must be odd, got {window}.")
        self.window_planes = as_count("window_planes", window_planes or self.n_planes, 1, self.n_planes)
        wide = self.plane_scale[: self.window_planes]
        narrow = self.plane_scale[self.window_planes :]
        self.far_view = parse_far_view(Window(self.window, self.window_planes), far_planes, far_blocks, self.n_planes)
        far = th.full((0 if self.far_view is None else self.far_view.n_values,), LEVEL_SCALE)
        self.register_buffer("input_scale", th.cat([wide.repeat(self.window**2), narrow, far]), persistent=False)

        self.cell_features = self.board_features = net_arch[-1]
        self.read_window = nn.Linear(len(self.input_scale), net_arch[0], bias=False)
        self.read_globals = nn.Linear(self.n_globals + 1, net_arch[0], bias=False)
        self.trunk = nn.Sequential(activation_fn(), *mlp(net_arch, activation_fn))
        self.critic = mlp((net_arch[-1] + self.n_globals + 1, net_arch[-1], net_arch[-1]), activation_fn)

    def view(self) -> Window | FarView | None:
        if type(self).pack is not WindowNetwork.pack:  # a subclass that may read more of the board
            return None
        return self.far_view or Window(self.window, self.window_planes)

    def pack(self, batch: Packed) -> Packed:
        """Keep each acting cell's window [N, inputs], still as bytes, in place of the board."""
        if "window" in batch.per_cell:
            return batch
        per_row = dict(batch.per_row)
        board = per_row.pop("obs")
        _, height, width, _ = board.shape
        cell = batch.per_cell["cell"]
        reach = th.arange(self.window, device=cell.device) - self.window // 2
        ys, xs = (cell // width)[:, None] + reach, (cell % width)[:, None] + reach  # [N, window]
        near_ys, near_xs = ys.clamp(0, height - 1), xs.clamp(0, width - 1)
        tiles = ((batch.rows[:, None] * height + near_ys) * width)[:, :, None] + near_xs[:, None, :]
        outside = ((ys != near_ys)[:, :, None] | (xs != near_xs)[:, None, :]).flatten().nonzero()[:, 0]

        planes = board.flatten(0, 2)  # [B * H * W, C]
        wide = planes[:, : self.window_planes].index_select(0, tiles.flatten()).index_fill_(0, outside, 0)
        narrow = planes[:, self.window_planes :].index_select(0, batch.rows * (height * width) + cell)
        parts = [wide.view(cell.shape[0], self.window**2 * self.window_planes), narrow]
        if self.far_view is not None:
            levels = far_levels(self.far_view, board, batch.rows, cell)
            parts.append(levels if board.dtype == th.uint8 else levels * LEVEL_SCALE)  # only bytes are scaled later
        window = th.cat(parts, dim=1)
        return Packed(batch.n_rows, per_row, {**batch.per_cell, "window": window}, batch.rows)

    def _cell_features(self, windows: th.Tensor, summary: th.Tensor, rows: th.Tensor) -> th.Tensor:
        """[N, cell_features] from windows [N, inputs] and their boards' globals [B, G + 1]."""
        if self.allows_bfloat16 and windows.dtype == th.uint8 and bfloat16_pays(windows) and not summary.requires_grad:
            inputs = joined_inputs(windows, self.input_scale, summary, rows)
            weight = th.cat([self.read_window.weight.bfloat16(), self.read_globals.weight.bfloat16()], dim=1)
            return in_bfloat16(self.trunk, nn.functional.linear(inputs, weight))[: len(windows)].float()
        first = self.read_window(as_float(windows, self.input_scale))
        return self.trunk(first + self.read_globals(summary).index_select(0, rows))

    def forward(self, batch: Packed) -> tuple[th.Tensor, th.Tensor]:
        summary = self.globals_of(batch)
        cells = self._cell_features(batch.per_cell["window"], summary, batch.rows)
        total = cells.new_zeros((batch.n_rows, self.cell_features)).index_add(0, batch.rows, cells)
        return cells, self.critic(th.cat([total * _SUM_SCALE, summary], dim=1))
