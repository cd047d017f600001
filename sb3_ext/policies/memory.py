"""An LSTM for any network: it reads the board's vector once a decision, and speaks to the critic and every cell."""

import torch as th
from torch import nn

from sb3_ext.core.packing import STARTS, STATE, Packed
from sb3_ext.networks.network import mlp


class Memory(nn.Module):
    def __init__(self, cell_features: int, board_features: int, hidden_size: int) -> None:
        super().__init__()
        self.state_shape = (2, hidden_size)  # hidden and cell state
        self.cell_features = cell_features
        self.lstm = nn.LSTM(board_features, hidden_size)
        self.to_cells = mlp((cell_features + hidden_size, cell_features))
        self.to_board = mlp((board_features + hidden_size, board_features))

    def _recall(self, board: th.Tensor, states: th.Tensor, starts: th.Tensor | None) -> tuple[th.Tensor, th.Tensor]:
        if starts is None:
            outputs, last = self.lstm(board[None], tuple(states.transpose(0, 1).contiguous().split(1)))
            return outputs[0], th.cat(last).transpose(0, 1)
        first_rows = starts.nonzero()[:, 0]
        sequences = starts.cumsum(0) - 1
        times = th.arange(len(board), device=board.device) - first_rows[sequences]
        # Padding comes after a sequence's end, so it changes nothing that is read.
        padded = board.new_zeros((int(times.max()) + 1, len(first_rows), board.shape[1]))
        first_states = states[first_rows].transpose(0, 1).contiguous().split(1)
        outputs, _ = self.lstm(padded.index_put((times, sequences), board), tuple(first_states))
        return outputs[times, sequences], states

    def forward(self, cells: th.Tensor, board: th.Tensor, batch: Packed) -> tuple[th.Tensor, th.Tensor, th.Tensor]:
        """Features of the same shapes, and the next states [B, 2, hidden].

        Each row goes on from its STATE, or from zeros. With STARTS, the rows are sequences laid end
        to end: only the first of each reads its STATE, and the states are returned unchanged.
        """
        states = batch.per_row[STATE] if STATE in batch.per_row else board.new_zeros((len(board), *self.state_shape))
        recalled, states = self._recall(board, states, batch.per_row.get(STARTS))
        own = cells[:, : self.cell_features]
        passed_on = cells[:, self.cell_features :]
        own = own + self.to_cells(th.cat([own, recalled.index_select(0, batch.rows)], dim=1))
        cells = th.cat([own, passed_on], dim=1)
        return cells, board + self.to_board(th.cat([board, recalled], dim=1)), states
