"""Search in a game's own forward model."""

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecNormalize

from sb3_ext import MARS, MPPO, MPPODNA, MPPOLSTM, MQRDQN, Game, InputError, MuZero, Tick, make_vec_env, mask_space
from sb3_ext.envs.rewards import final_rewards
from sb3_ext.evaluation.matches import Contest, evaluate, play_each
from sb3_ext.libraries import make_any
from sb3_ext.policies.lookahead import Lookahead
from sb3_ext.registry import load_agent, make_game
from sb3_ext.search.search import Search

METHODS = ("gumbel", "puct")


class Gamble(Game):
    """One player. Stopping pays 0.5. A bet shows a coin, and then pays 1 for heads or `loss` for tails."""

    team_sizes = (1,)
    reward_names = ("money",)
    default_reward_weights = {"money": 1}  # noqa: RUF012
    position_names = ("stages",)
    action_space = spaces.Discrete(3)
    observation_space = spaces.Dict(obs=spaces.Box(0, 1, (12,), np.float32), mask=mask_space(action_space))

    def __init__(self, n_matches, loss):
        super().__init__(n_matches)
        self.loss = loss
        self.stages = np.zeros(n_matches, int)  # the start, heads or tails

    def reset(self, match, bots):
        self.stages[match] = 0

    def observe(self, seats):
        mask = np.array([[1, 1, 0], [1, 0, 0], [1, 0, 0]], bool)[self.stages[seats]]
        return {"obs": np.zeros((len(seats), 12), np.float32), "mask": mask}

    def step(self, actions):
        bets = actions == 1
        rewards = np.where(bets, 0, np.array([0.5, 1, self.loss])[self.stages])
        self.stages = np.where(bets, [rng.integers(1, 3) for rng in self.rngs], 0)
        return Tick(rewards[:, None], ~bets, np.zeros_like(bets))


def blind_search(game, method, n_simulations):
    """With an even prior and values of zero, all that it knows comes from the forward model."""
    model = MPPO("MlpPolicy", make_vec_env("Nim-v0"), seed=0)
    for weights in model.policy.parameters():
        th.nn.init.zeros_(weights)
    search = Search(method, n_simulations, min_spread=1)
    return Lookahead(model.as_agent(deterministic=True), search, 1.0, final_rewards(game, {}).of_seats)


@pytest.mark.parametrize("method", METHODS)
def test_it_finds_the_winning_moves_of_nim_and_leaves_the_game_as_it_was(method):
    game = type(make_game("Nim-v0"))(6)
    game.stones[:] = [1, 2, 3, 5, 6, 7]
    game.mover[:] = [0, 1, 0, 1, 0, 1]
    seats = np.flatnonzero(game.to_move())
    found = blind_search(game, method, 300).plan(game, seats, explores=False)  # Nim raises at an illegal move
    assert (found.actions + 1).tolist() == [1, 2, 3, 1, 2, 3]
    assert (found.values > 0.5).all()
    assert game.stones.tolist() == [1, 2, 3, 5, 6, 7]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("loss", "best"), [(-3, 0), (0.8, 1)])
def test_it_weighs_chance_and_does_not_trust_one_sample(method, loss, best):
    game = Gamble(100, loss)
    actions = blind_search(game, method, 200).act_in(game, np.arange(100))
    assert np.mean(actions == best) > 0.9  # by its first sample alone, it would take the bad bet half of the time


def test_a_copy_of_a_hex_battle_rolls_its_own_dice_and_pays_both_sides_at_once():
    game = make_game("HexBattle-v0")
    game.reset(0, (None, None))
    rng = np.random.default_rng(0)
    spread = 0
    for _ in range(12):
        moves = game.bot_actions("stupid", np.arange(2))
        before = game.battles.tobytes()
        twin = game.copy_at(game.positions_of(np.zeros(16, int)), rng)
        leads = twin.step(np.tile(moves, 16)).rewards[:, game.reward_names.index("lead")].reshape(16, 2)
        assert leads[:, 0] == pytest.approx(-leads[:, 1])
        assert game.battles.tobytes() == before
        spread = max(spread, leads[:, 0].std())
        if game.step(moves).terminated[0]:
            break
    assert spread > 1e-6


def test_a_copy_of_an_openspiel_game_leaves_the_real_one_alone():
    game = make_any("openspiel/pig")
    game.reset(0, (None, None))
    twin = game.copy_at(game.positions_of(np.zeros(30, int)), np.random.default_rng(0))
    twin.step(np.zeros(60, int))  # all roll the die
    assert len({tuple(state.history()) for state in twin.states}) == 6
    assert game.states[0].history() == []


@pytest.mark.parametrize("algorithm", [MPPO, MPPODNA])
def test_search_makes_an_untrained_agent_play_well(algorithm, tmp_path):
    path = str(tmp_path / "model.zip")
    algorithm("MlpPolicy", make_vec_env("Nim-v0", most_stones=7), seed=0).save(path)
    bare = evaluate(Contest(path, "random"), 64)
    searching = evaluate(Contest(path, "random", deterministic=True, simulations=100), 64)
    assert bare["wins"] < 45
    assert searching["wins"] >= 55


def test_an_evaluation_searches_only_in_the_games_that_count(tmp_path, monkeypatch):
    searched = []
    plan = Lookahead.plan

    def counting(self, game, seats, explores):
        searched.extend(seats)
        return plan(self, game, seats, explores)

    monkeypatch.setattr(Lookahead, "plan", counting)
    path = str(tmp_path / "model.zip")
    MPPO("MlpPolicy", make_vec_env("Nim-v0"), seed=0).save(path)
    (played,) = play_each([Contest(path, "random", simulations=2)], 37)  # the second round has idle tables
    own_moves = [(game["l"] + 1 - game["side"]) // 2 for game in played.games]
    assert len(searched) == sum(own_moves)


def test_predict_searches_from_the_envs_positions():
    env = make_vec_env("Nim-v0", 16, seed=0, most_stones=7)
    model = MPPO("MlpPolicy", env, seed=0)
    observation = env.reset()
    actions, _ = model.predict(observation, deterministic=True, simulations=200)
    stones = observation["obs"].argmax(axis=1)
    moves = observation["mask"].any(axis=1)
    assert (actions[moves] + 1).tolist() == (stones[moves] % 4).tolist()
    env.step(actions)
    with pytest.raises(InputError, match="latest observation"):
        model.predict(observation, simulations=10)


def test_with_no_simulations_an_lstm_keeps_its_memory():
    env = make_vec_env("Nim-v0", 2, opponents="random")
    model = MPPOLSTM("MlpPolicy", env, seed=0)
    observation = env.reset()
    _, state = model.predict(observation)
    assert np.array_equal(model.predict(observation, state, simulations=0)[1], model.predict(observation, state)[1])


def test_muzero_takes_another_number_of_simulations_for_one_call():
    env = make_vec_env("Nim-v0", 2)
    model = MuZero("MlpPolicy", env, search={"n_simulations": 4})
    observation = env.reset()
    assert model.predict(observation, deterministic=True, simulations=0)[0][0] == 0  # its untrained prior is even
    assert model.policy.planner.search.n_simulations == 4


def test_values_of_normalised_rewards_are_scaled_back(tmp_path):
    env = VecNormalize(make_vec_env("Nim-v0", 2), norm_obs=False)
    model = MPPO("MlpPolicy", env, seed=0)
    env.ret_rms.var = np.array(9.0)
    model.save(tmp_path / "model.zip")
    game = make_game("Nim-v0")
    game.reset(0, (None, None))
    _, values, _ = th.no_grad()(load_agent(str(tmp_path / "model.zip"), game, simulations=1).assess)(
        game, np.array([0])
    )
    assert values[0] == pytest.approx(3 * model.policy.predict_values(game.observe(np.array([0]))).item())


@pytest.mark.parametrize(
    ("algorithm", "message"), [(MQRDQN, "trains none"), (MARS, "trains none"), (MPPOLSTM, "neither an LSTM")]
)
def test_an_agent_that_cannot_search_is_refused(algorithm, message):
    env = make_vec_env("Nim-v0", 2)
    with pytest.raises(InputError, match=message):
        algorithm("MlpPolicy", env).predict(env.reset(), simulations=4)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("openspiel/leduc_poker", "hides information"),
        ("openspiel/oshi_zumo", "move at once"),
        ("openspiel/pig(players=3)", "more than two sides"),
        ("Brawl-v0", "no forward model"),
        ("LuxS2Small-v0", "not Discrete"),
    ],
)
def test_a_game_that_cannot_be_searched_is_refused(name, reason):
    with pytest.raises(InputError, match=reason):
        make_any(name).check_searchable()
