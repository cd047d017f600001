# The tutorial's game, word for word as release 0.1.0 had it. Never edit it.
# ruff: noqa: RUF012
import numpy as np
from gymnasium import spaces

import sb3_ext

SIZE, TURNS = 7, 12
MOVES = np.array([(0, 0), (-1, 0), (0, 1), (1, 0), (0, -1)])  # stay, up, right, down, left
STARTS = np.array([[(0, 0), (6, 6)], [(0, 6), (6, 0)]])  # [side, picker, (y, x)]


class Orchard(sb3_ext.Game):
    # Every cell has an action of one component, but the mask lets only the pickers' cells act.
    action_space = sb3_ext.MultiDiscreteArray(shape=(SIZE, SIZE), nvec=(len(MOVES),))
    observation_space = spaces.Dict(
        obs=spaces.Box(0, 1, (SIZE, SIZE, 3), np.uint8),  # apples, own pickers, the other side's
        mask=sb3_ext.mask_space(action_space),
        globals=spaces.Box(0, 1, (1,), np.float32),  # the time
    )
    reward_names = ("win", "apples")
    default_reward_weights = {"win": 1, "apples": 0.3}

    def __init__(self, n_matches, apple_share=0.25):  # any further keyword becomes an env setting
        super().__init__(n_matches)
        self.apple_share = apple_share
        self.apples = np.zeros((n_matches, SIZE, SIZE), bool)
        self.pickers = np.zeros((n_matches, 2, 2, 2), int)
        self.scores, self.turns = np.zeros((n_matches, 2)), np.zeros(n_matches, int)

    def reset(self, match, bots):
        self.apples[match] = self.rngs[match].random((SIZE, SIZE)) < self.apple_share
        self.pickers[match], self.scores[match], self.turns[match] = STARTS, 0, 0

    def observe(self, seats):
        matches, sides, rows = seats // 2, seats % 2, np.arange(len(seats))[:, None]
        own, other = self.pickers[matches, sides], self.pickers[matches, 1 - sides]  # [B, picker, (y, x)]
        board = np.zeros((len(seats), SIZE, SIZE, 3), np.uint8)
        board[..., 0] = self.apples[matches]
        board[rows, own[..., 0], own[..., 1], 1] = board[rows, other[..., 0], other[..., 1], 2] = 1
        goals = own[:, :, None] + MOVES
        mask = np.zeros((len(seats), SIZE, SIZE, len(MOVES)), bool)
        mask[rows, own[..., 0], own[..., 1]] = ((goals >= 0) & (goals < SIZE)).all(axis=-1)
        return {"obs": board, "mask": mask, "globals": np.float32(self.turns[matches, None] / TURNS)}

    def step(self, actions):
        seats, pickers = np.arange(self.n_seats)[:, None], self.pickers.reshape(-1, 2, 2)
        pickers += MOVES[actions[seats, pickers[..., 0], pickers[..., 1], 0]]
        reached = np.zeros((self.n_matches, 2, SIZE, SIZE), bool)
        reached[seats // 2, seats % 2, pickers[..., 0], pickers[..., 1]] = True
        picked = (reached & self.apples[:, None]).sum(axis=(2, 3))  # in a tie, both sides score
        self.apples &= ~reached.any(axis=1)
        self.scores += picked
        self.turns += 1
        over = self.turns >= TURNS
        wins = np.sign(self.scores - self.scores[:, ::-1]) * over[:, None]
        rewards = np.stack([wins, picked], axis=-1).reshape(self.n_seats, 2)
        return sb3_ext.Tick(rewards, terminated=over, truncated=np.zeros_like(over))

    def winner(self, match):
        first, second = self.scores[match]
        return None if first == second else int(second > first)

    def stats(self, match, side):
        return {"apples": self.scores[match, side]}

    def render(self, match):
        board = self.observe(np.array([2 * match]))["obs"][0]
        return (255 * board[..., [2, 0, 1]]).repeat(32, axis=0).repeat(32, axis=1)


sb3_ext.register_game("Orchard-v0", Orchard)
