import math

import numpy as np
import pytest
from scipy.stats import binom

from sb3_ext import MPPO, InputError
from sb3_ext.evaluation.sequential import SequentialTest, Verdict
from sb3_ext.registry import ALGORITHMS, load_model
from sb3_ext.runs.champion import ChampionCallback, ChampionSettings
from sb3_ext.runs.plan import Plan
from sb3_ext.runs.run import Run
from sb3_ext.storage.checkpoints import model_in
from tests.runs.test_run import plan_for, trained

LEARNS = {"n_envs": 32, "n_steps": 16, "batch_size": 128, "n_epochs": 4, "learning_rate": 3e-3, "env_kwargs": {}}
UNWATCHED = {"evaluation": {"freq": -1}}


def weights_in(path):
    return load_model(str(path)).policy.parameters_to_vector().tolist()


def champions_in(folder):
    return sorted(path.name for path in (folder / "champions").iterdir())


def exact_outcome(settings, win_chance):
    """The chances of passing and of being refused before the games run out, and the mean number of games."""
    going_on = np.ones(1)  # by the number of wins
    passed = refused = mean_games = 0
    for n_games in range(16, settings.max_games + 1, 16):
        mean_games += 16 * going_on.sum()
        going_on = np.convolve(going_on, binom.pmf(range(17), 16, win_chance))
        for wins in np.flatnonzero(going_on):
            rounds = iter([[1] * wins + [-1] * (n_games - wins), []])
            verdict = settings.test.judge(rounds)
            if list(rounds):  # it has not asked for more
                passed += going_on[wins] * verdict.is_stronger
                refused += going_on[wins] * (not verdict.is_stronger)
                going_on[wins] = 0
    return passed, refused, mean_games


def test_the_error_rates_hold_and_clear_cases_are_cheap():
    settings = ChampionSettings()
    assert 0.02 < exact_outcome(settings, 0.5)[0] < settings.alpha
    passed, refused, _ = exact_outcome(settings, 0.6)
    assert passed > 0.85
    assert refused < settings.beta
    assert exact_outcome(settings, 0.9)[2] < 35
    assert exact_outcome(settings, 0.1)[2] < 20


def test_draws_tell_nothing():
    test = SequentialTest(margin=0.25, alpha=0.1, beta=0.1)
    needed = math.ceil(math.log(10) / math.log(1.5))
    assert test.judge([[0, 1]] * 100) == Verdict(True, needed, needed, 0)
    assert test.judge([[0]] * 100) == Verdict(False, 0, 100, 0)


def test_a_run_that_gets_worse_ships_its_start(nim_model, tmp_path):
    losing = {"env_kwargs": {"reward_weights": {"win": -1}}, "learning_rate": 0.01, "n_timesteps": 2000}
    recipe = {"policy": "MlpPolicy", "champion": True} | LEARNS | UNWATCHED | losing
    trained(Plan("mppo", "Nim-v0", recipe, seed=0, trained_agent=nim_model), tmp_path)
    assert champions_in(tmp_path) == ["champion_1_0_steps.zip"]
    assert weights_in(tmp_path / "Nim-v0.zip") == weights_in(model_in(tmp_path)) == weights_in(nim_model)
    assert weights_in(tmp_path / "resume.zip") != weights_in(nim_model)


def test_a_resumed_run_keeps_its_start_until_it_has_beaten_it(tmp_path):
    settings = LEARNS | UNWATCHED | {"champion": {"alpha": 1e-3}}
    trained(plan_for(**settings | {"n_timesteps": 1, "learning_rate": 0}), tmp_path)
    assert champions_in(tmp_path) == ["champion_1_0_steps.zip"]
    model = trained(plan_for(**settings, n_timesteps=8000), tmp_path)
    assert champions_in(tmp_path) == ["champion_1_0_steps.zip", f"champion_2_{model.num_timesteps}_steps.zip"]
    assert weights_in(tmp_path / "champion.zip") == model.policy.parameters_to_vector().tolist()


def test_the_first_champion_is_the_clone_and_a_challenger_must_beat_every_one(tmp_path, monkeypatch):
    duels = []

    def duel(self, challenger, champion):
        number = int(champion.name.split("_")[1])
        duels.append((MPPO.load(challenger).num_timesteps, number))
        return Verdict(duels[-1] != (128, 1), 0, 0, 0)

    monkeypatch.setattr(ChampionCallback, "_duel", duel)
    recipe = {"policy": "MlpPolicy", "n_timesteps": 160, "batch_size": 8, **UNWATCHED}
    recipe |= {"n_envs": 1, "n_steps": 32, "env_kwargs": {"opponents": "random"}, "champion": {"freq": 32}}
    trained(Plan("mppo", "Nim-v0", recipe | {"warm_start": {"bot": "perfect", "steps": 64}}, seed=0), tmp_path)
    assert duels == [(96, 1), (128, 2), (128, 1), (160, 2), (160, 1)]
    assert champions_in(tmp_path) == [f"champion_{name}_steps.zip" for name in ("1_64", "2_96", "3_160")]


@pytest.mark.slow
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_algorithm_keeps_a_champion_and_learns_as_without(algo, tmp_path):
    champion = {"freq": 64, "margin": 0.3, "max_games": 16}
    without = trained(plan_for(algo, **UNWATCHED), tmp_path / "a")
    challenged = trained(plan_for(algo, champion=champion, **UNWATCHED), tmp_path / "b")
    assert champions_in(tmp_path / "b")[0] == "champion_1_0_steps.zip"
    assert np.array_equal(without.policy.parameters_to_vector(), challenged.policy.parameters_to_vector())


@pytest.mark.parametrize(
    ("champion", "message"),
    [({"frequency": 1}, "freq"), ({"margin": 0.5}, "margin"), ({"max_games": 16}, "would not tell"), (5, "champion")],
)
def test_a_bad_setting_is_named(champion, message):
    with pytest.raises(InputError, match=message):
        ChampionSettings.parse(champion)


def test_an_env_without_opponents_is_refused(tmp_path):
    recipe = {"policy": "MlpPolicy", "n_timesteps": 1, "env_kwargs": {}, "champion": True}
    with pytest.raises(InputError, match="champion needs a Game"):
        Run.at(Plan("mppo", "CartPole-v1", recipe), tmp_path)
