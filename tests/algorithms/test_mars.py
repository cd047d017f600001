import copy
import multiprocessing
import signal
from collections import Counter

import numpy as np
import pytest
import torch as th
import yaml
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback, StopTrainingOnMaxEpisodes
from stable_baselines3.common.env_util import make_vec_env as make_sb3_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnvWrapper, VecNormalize

from sb3_ext import MARS, MPPG, MPPO, MPPOLSTM, MQRDQN, InputError, MaskInObservation, make_vec_env
from sb3_ext.algorithms.mars.ascent import direction_weights
from sb3_ext.algorithms.mars.trained_part import TrainedPart
from sb3_ext.core.fixtures import Fixture
from sb3_ext.envs.referee import Referee
from sb3_ext.evaluation.matches import Contest, evaluate
from sb3_ext.policies.members import Members
from sb3_ext.registry import load_agent, load_model
from sb3_ext.runs.resuming import read_state
from sb3_ext.util.signals import TERMINATED
from tests.errands import Errands, share_of_wise_choices
from tests.tiny_games import Match, Nim

LINEAR = {"policy_kwargs": {"net_arch": []}}
LEAGUE = {"self": 2, "hasty": 1, "pool": 1}


def weights(model):
    return model.policy.parameters_to_vector()


def on_errands(opponents="self", n_envs=16, env_kwargs=None, **settings):
    env = make_vec_env("Errands-v0", n_envs, opponents=opponents, **(env_kwargs or {}))
    return MARS(
        "UnitPolicy", env, **LINEAR | {"n_delta": 16, "delta_std": 0.5, "learning_rate": 0.3, "seed": 0} | settings
    )


def changed(before, model):
    return {name for name, values in model.policy.state_dict().items() if not th.equal(values, before[name])}


class TerminateOnce(BaseCallback):
    def _on_step(self):
        if self.num_timesteps == 300:
            signal.raise_signal(signal.SIGTERM)
        return True


# The step


def test_each_opponents_differences_are_scaled_by_their_own_size():
    returns = np.array([[7, 0], [0, 1], [3000, 1000], [5, 5], [np.nan, 1]])
    found = direction_weights(returns, ["a", "a", "b", "tied", "b"], n_top=None)
    assert found * 5 == pytest.approx([7 / 5, -1 / 5, 1, 0, 0])


def test_n_top_keeps_the_directions_with_the_best_member():
    returns = np.array([[1.0, 0], [2, 9], [8, 7], [0, 7]])
    assert direction_weights(returns, ["a"] * 4, n_top=2) * 2 == pytest.approx([0, -7 / 5, 1 / 5, 0])


def test_the_policy_is_a_moving_average_of_a_search_that_goes_on_unchanged(tmp_path):
    plain = on_errands()
    averaged = on_errands(n_averaged=4)
    expected = np.zeros((2, 2))
    for generation in range(3):
        for model in (plain, averaged):
            model.set_random_seed(generation)
            model.learn(1)
        expected += (plain.policy.actor.network.kind_weights.weight.detach().numpy() - expected) / 4
        assert np.allclose(averaged.policy.actor.network.kind_weights.weight.detach(), expected, atol=1e-6)
        averaged.save(tmp_path / "model.zip")
        averaged = MARS.load(tmp_path / "model.zip", averaged.env, trusted=False)


# Learning


@pytest.mark.parametrize("opponents", ["self", "wise", LEAGUE], ids=["self", "bot", "league"])
def test_it_improves_on_the_priors(opponents):
    model = on_errands(opponents)
    assert share_of_wise_choices(model) < 0.7
    assert share_of_wise_choices(model.learn(6000)) > 0.8


@pytest.mark.slow
def test_self_play_learns_a_turn_based_game(tmp_path):
    env = make_vec_env("Nim-v0", 128)
    model = MARS("MlpPolicy", env, n_delta=64, n_eval_episodes=2, delta_std=0.3, learning_rate=0.5, seed=0, **LINEAR)
    model.learn(25_000).save(tmp_path / "nim.zip")
    assert evaluate(Contest(str(tmp_path / "nim.zip"), "random"), 200)["wins"] >= 165


@pytest.mark.slow
@pytest.mark.parametrize("nvec", [(4,), (3, 5)])
def test_it_learns_in_a_plain_env_with_no_illegal_action(nvec):
    env, other = (make_sb3_env(lambda: MaskInObservation(Match(nvec, "info")), n, seed=0) for n in (8, 2))
    evaluation = EvalCallback(other, eval_freq=100, verbose=0)
    model = MARS("MlpPolicy", env, n_delta=16, delta_std=0.3, learning_rate=0.3, seed=0, **LINEAR)
    assert evaluate_policy(model.learn(4000, evaluation), other)[0] > 8
    assert evaluation.n_calls == model.num_timesteps // 8


def test_masks_from_a_method_are_kept_to():
    model = MARS("MlpPolicy", make_sb3_env(Match, 3), n_delta=4, seed=0).learn(1)
    assert (model.num_timesteps, model.num_games) == (80, 8)
    with pytest.warns(UserWarning, match="got none"):
        model.predict(np.zeros(3, np.float32))


# Who plays whom


def test_pairs_meet_each_other_or_the_same_start_and_opponents_get_their_shares():
    model = on_errands(LEAGUE, n_delta=1).learn(1)
    fixtures = model.env.arena.series().draw(8, 2, np.random.default_rng(0))
    assert Counter(fixture.opponent for fixture in fixtures) == {"self": 8, "hasty": 8, "pool": 8}
    for first, second in zip(fixtures[::2], fixtures[1::2], strict=True):
        assert first.seed == second.seed
        if first.opponent == "self":
            assert first.players == second.players[::-1] and abs(first.players[0] - first.players[1]) == 1
        else:
            assert tuple(x + 1 if isinstance(x, int) else x for x in first.players) == second.players
    assert len({fixture.seed for fixture in fixtures}) == 12


def test_a_rare_opponent_gets_its_share_over_the_generations():
    series = make_vec_env("Errands-v0", opponents={"self": 19, "wise": 1}).arena.series()
    rng = np.random.default_rng(0)
    assert 25 < sum(series.draw(2, 1, rng)[-1].opponent == "wise" for _ in range(500)) < 75


@pytest.mark.parametrize("in_game", [True, False])
def test_members_that_do_not_differ_tie_against_a_third_party(in_game):
    env = make_vec_env("Errands-v0", 4, opponents="random") if in_game else make_sb3_env(Match, 4)
    model = MARS("MlpPolicy", env, n_delta=6, delta_std=0, seed=0)
    before = weights(model)
    assert model.learn(1, log_interval=None).logger.name_to_value["train/tied_pairs"] == 1
    assert np.array_equal(weights(model), before)


def test_no_game_is_begun_but_those_that_count_and_no_board_is_encoded(monkeypatch):
    model = on_errands({"self": 1, "hasty": 1}, n_envs=8).learn(0)
    calls = Counter()
    reset = Errands.reset
    monkeypatch.setattr(Errands, "reset", lambda *args: calls.update(["reset"]) or reset(*args))
    monkeypatch.setattr("sb3_ext.policies.agent.Agent.__call__", None)
    model.learn(1, reset_num_timesteps=False)
    assert calls["reset"] == model.num_games == 8 + 2 * 8


@pytest.mark.parametrize("new_game", [Errands, Nim])
def test_a_game_goes_as_it_would_alone(new_game):
    env = make_vec_env(f"{new_game.__name__}-v0")
    model = MARS("MlpPolicy", env, seed=0)
    offsets = np.random.default_rng(0).normal(size=(4, *model.policy.action_net.weight.shape)).astype(np.float32)
    team = Members(model.as_agent(), {"action_net.weight": offsets})
    players = [(0, 1), (2, "random"), ("random", 3), (model.as_agent(), 1), (3, 2)]
    fixtures = [Fixture(seed, "", each) for seed, each in enumerate(players)]
    referee = Referee(new_game, rewards_bots=False)
    together, _ = referee.play(fixtures, team)
    assert len({result.n_ticks for result in together}) > 1
    for fixture, result in zip(fixtures, together, strict=True):
        (alone,), _ = referee.play([fixture], team)
        assert np.array_equal(alone.rewards, result.rewards) and alone[1:] == result[1:]


def test_a_team_is_one_member():
    env = make_vec_env("Brawl-v0", 6, opponents={"self": 1, "random": 1}, zero_sum=True)
    model = MARS("MlpPolicy", env, n_delta=4, seed=0).learn(1)
    assert model.num_games == 6 and len(model.ep_info_buffer) == 8
    first, second, *_ = (episode["r"] for episode in model.ep_info_buffer)
    assert first == pytest.approx(-second)


def test_a_forfeit_teaches_nothing(monkeypatch):
    monkeypatch.setattr(Errands, "forfeit_in", lambda *_: "The bot crashed.")
    model = on_errands("hasty", env_kwargs={"max_forfeits": None})
    before = weights(model)
    assert np.array_equal(weights(model.learn(1)), before) and not model.ep_info_buffer
    with pytest.raises(InputError, match="The bot crashed"):
        on_errands("hasty").learn(1)


@pytest.mark.slow
def test_a_wrapper_of_ones_own_is_played_through():
    class Contrary(VecEnvWrapper):
        def reset(self):
            return self.venv.reset()

        def step_wait(self):
            observation, rewards, dones, infos = self.venv.step_wait()
            return observation, -rewards, dones, infos

    env = Contrary(make_vec_env("Errands-v0", 16, opponents="hasty"))
    model = MARS("UnitPolicy", env, n_delta=16, delta_std=0.5, learning_rate=0.5, seed=0, **LINEAR)
    assert share_of_wise_choices(model.learn(5000)) < 0.4


# Members


@pytest.mark.parametrize(
    ("env_id", "policy", "settings", "trained", "in_one_call"),
    [
        ("Errands-v0", "UnitPolicy", {"net_arch": []}, None, True),
        ("Errands-v0", "UnitPolicy", {"net_arch": [], "lstm_hidden_size": 4}, ["kind_weights"], True),
        ("Errands-v0", "UnitPolicy", {}, ["kind_weights", "read_features"], True),
        ("Errands-v0", "UnitPolicy", {}, None, False),
        ("Errands-v0", "MlpPolicy", {}, ["network.actor", "action_net"], True),
        ("Errands-v0", "UnitPolicy", {"lstm_hidden_size": 4}, None, False),
        ("Nim-v0", "MlpPolicy", {"lstm_hidden_size": 4}, ["action_net"], True),
        ("LuxS2Small-v0", "WindowPolicy", {"net_arch": [8], "window": 3}, None, True),
        ("HexBattle-v0", "InfluencePolicy", {}, None, False),
    ],
)
def test_each_row_is_played_as_by_a_network_with_its_members_weights(env_id, policy, settings, trained, in_one_call):
    env = make_vec_env(env_id, 12, seed=0, opponents="random")
    model = MARS(policy, env, policy_kwargs=settings, seed=0)
    part = TrainedPart(model.policy.actor, trained, {})
    offsets = np.random.default_rng(0).normal(0, 0.5, (3, part.size)).astype(np.float32)
    team = Members(model.as_agent(), part.by_name(offsets))
    assert team._actor.can_correct == in_one_call
    observation = env.reset()
    members = np.array([2, 0, 1, 1, 0, 2] * 2)
    actions, memories = team.in_rows(members)(observation, [None] * 12)
    assert not np.array_equal(actions, model.as_agent()(observation, [None] * 12)[0])
    for member, offset in enumerate(offsets):
        agent = model.as_agent().snapshot()
        TrainedPart(agent.actor, list(part.parameters), {}).add(offset)
        expected, remembered = agent(observation, [None] * 12)
        for row in np.flatnonzero(members == member):
            assert np.array_equal(actions[row], expected[row])
            assert memories[row] is None or np.allclose(memories[row][1], remembered[row][1], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("in_game", [True, False])
def test_the_number_of_processes_does_not_change_the_result(in_game):
    others = set(multiprocessing.active_children())

    def result(n_jobs):
        if in_game:
            model = on_errands(LEAGUE, n_envs=6, n_jobs=n_jobs, deterministic=False)
            model.learn(10**9, StopTrainingOnMaxEpisodes(12))  # in the third generation, with parts still in play
            assert model._n_updates == 2 and not set(multiprocessing.active_children()) - others
            return weights(model).tolist()
        env = VecNormalize(make_sb3_env("CartPole-v1", 3))
        model = MARS("MlpPolicy", env, n_delta=6, n_jobs=n_jobs, seed=0).learn(800)
        assert env.obs_rms.count > model.num_timesteps
        return weights(model).tolist(), env.obs_rms.var.tolist()

    assert result(2) == result(1)


# Settings and checkpoints


def test_only_the_named_part_moves_and_by_its_own_scale():
    def steps(**settings):
        model = on_errands(policy_kwargs={}, **settings)
        before = copy.deepcopy(model.policy.state_dict())
        return {name.removeprefix("actor_critic.") for name in changed(before, model.learn(1))}

    assert steps(trained="kind_weights") == {"network.kind_weights.weight"}
    assert steps(trained=["actor_critic.action_net.", "trunk.*.bias"]) == {
        *("action_net.query", "action_net.query_bias", "network.trunk.0.bias")
    }
    assert steps(delta_scales={"*": 0, "query": 2}) == {"action_net.query"}
    assert not any("critic" in name or "value" in name for name in steps())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"trained": "kind"}, "trained names 'kind', which matches none.*network.kind_weights.weight"),
        ({"trained": "value_net"}, "matches none"),
        ({"trained": []}, "trained takes a parameter's name"),
        ({"delta_scales": {"query": 2}}, "delta_scales names 'query'"),
        ({"delta_scales": 2}, "delta_scales takes settings"),
        ({"delta_std": -1}, "delta_std must be at least 0"),
        ({"n_delta": 1e9}, "n_delta must be between"),
        ({"n_jobs": 0}, "-1 for all cores"),
        ({"deterministic": "no"}, "true or false"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        on_errands(**settings)


@pytest.mark.parametrize("deterministic", [True, False])
def test_a_checkpoint_plays_as_its_members_did_and_trains_on(deterministic, tmp_path):
    model = on_errands(deterministic=deterministic, delta_std="lin_0.5").learn(300)
    model.save(tmp_path / "model.zip")
    loaded = load_model(str(tmp_path / "model.zip"), trusted=False)
    assert np.array_equal(weights(loaded), weights(model)) and loaded.num_games == model.num_games
    observation = model.env.reset()
    actions, _ = load_agent(str(tmp_path / "model.zip"), model.env.game)(observation, [None] * 16)
    assert np.array_equal(actions, model.predict(observation, deterministic=True)[0]) == deterministic
    loaded.set_env(model.env)
    assert not np.array_equal(weights(loaded.learn(300, reset_num_timesteps=False)), weights(model))


@pytest.mark.parametrize("algorithm", [MPPO, MPPG, MPPOLSTM])
def test_it_trains_a_part_of_another_algorithms_policy(algorithm, tmp_path):
    env = make_vec_env("Nim-v0", 8)
    source = algorithm("MlpPolicy", env, n_steps=4, batch_size=32, n_epochs=1, learning_rate=1e-3).learn(32)
    source.save(tmp_path / "ppo.zip")
    model = MARS.load(tmp_path / "ppo.zip", env, trained="action_net", seed=0)
    assert (model.num_timesteps, model.learning_rate) == (0, 0.05)
    moved = changed(source.policy.state_dict(), model.learn(1))
    assert moved == {"actor_critic.action_net.weight", "actor_critic.action_net.bias"}
    model.save(tmp_path / "mars.zip")
    assert np.array_equal(weights(load_model(str(tmp_path / "mars.zip"))), weights(model))


@pytest.mark.slow
def test_the_zoo_starts_from_ppos_agent_logs_each_game_and_resumes(run, tmp_path):
    env = make_vec_env("Errands-v0", 4)
    source = MPPO("UnitPolicy", env, n_steps=4, batch_size=16, n_epochs=1).learn(16)
    source.save(tmp_path / "ppo.zip")
    recipe = {"policy": "UnitPolicy", "n_timesteps": 600, "n_envs": 4, "n_delta": 4, "trained": "kind_weights"}
    recipe |= {"learning_rate": "lin_0.1", "n_averaged": 2, "evaluation": {"freq": 200, "episodes": 2}}
    recipe["env_kwargs"] = {"opponents": LEAGUE, "pool": {"snapshot_interval": 100}}
    recipe["callback"] = "tests.algorithms.test_mars.TerminateOnce"
    (tmp_path / "errands.yml").write_text(yaml.dump({"Errands-v0": recipe}))
    folder = tmp_path / "logs/mars/Errands-v0_1"
    assert run("train", "--algo", "mars", "--env", "Errands-v0", "-conf", "errands.yml", "-i", "ppo.zip") == TERMINATED
    stopped = load_model(str(folder / "resume.zip"))
    assert stopped.num_timesteps == 300
    assert changed(source.policy.state_dict(), stopped) == {"actor_critic.network.kind_weights.weight"}
    assert len((folder / "0.monitor.csv").read_text().splitlines()) - 2 == len(stopped.ep_info_buffer)

    printed = run("resume", folder)
    assert all(key in printed for key in ("ep_rew_mean", "games", "win_rate", "hasty"))
    model = load_model(str(folder / "Errands-v0.zip"))
    assert 600 <= model.num_timesteps < 750 and model.num_games > stopped.num_games
    assert not np.array_equal(weights(model), weights(stopped))
    assert read_state(folder)["pools"][0]["n_kept"] >= 4


def test_a_reward_that_is_not_finite_ends_training_before_it_spoils_the_weights(monkeypatch):
    monkeypatch.setattr(Errands, "pays", lambda game: np.full(game.legal.shape, np.nan))
    model = on_errands()
    with pytest.raises(FloatingPointError, match="reward that is not finite"):
        model.learn(1)
    assert np.isfinite(weights(model)).all()


def test_a_model_without_such_a_policy_is_refused(tmp_path):
    MQRDQN("MlpPolicy", make_vec_env("Nim-v0"), buffer_size=10).save(tmp_path / "model.zip")
    with pytest.raises(InputError, match=r"holds a model of mqrdqn.*those of the PPO family"):
        MARS.load(tmp_path / "model.zip")


def test_callbacks_see_the_episodes_and_can_stop_a_generation_before_it_moves_anything():
    class Counting(BaseCallback):
        episodes = 0

        def _on_step(self):
            self.episodes += sum("episode" in info for info in self.locals["infos"])
            return True

    counting = Counting()
    model = on_errands(n_envs=4).learn(1, counting, log_interval=None)
    assert counting.episodes == 32 and counting.n_calls == model.num_timesteps // 4
    before = weights(model)
    model.learn(10**9, StopTrainingOnMaxEpisodes(3))
    assert model.num_games == 8 and np.array_equal(weights(model), before)
