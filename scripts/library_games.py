"""Check each of OpenSpiel's games and PettingZoo's classic ones, and train on it briefly.

PettingZoo's need `pip install "pettingzoo[classic]"`.
"""

import warnings
from collections import Counter
from functools import partial
from typing import Annotated, Any

import pettingzoo
import pyspiel
import typer
from pettingzoo.utils import BaseWrapper

import sb3_ext
from sb3_ext.envs.checker import check_env
from sb3_ext.envs.pettingzoo_game import mask_of
from sb3_ext.libraries import make_any, register_openspiel

OPENSPIEL = "openspiel/"


class RefusesIllegalMoves(BaseWrapper):
    """PettingZoo only ends the game at one. OpenSpiel's adapter raises by itself."""

    def step(self, action: Any) -> None:
        mask = mask_of(self, self.agent_selection, self.observe(self.agent_selection))
        if action is not None and mask is not None and not mask[action]:
            raise AssertionError(f"illegal action {action}")
        super().step(action)


def strict_env(name: str) -> Any:
    return RefusesIllegalMoves(pettingzoo.make("aec", name))


def verdict_on(name: str, env_id: str, steps: int) -> tuple[str, str]:
    try:
        report = check_env(make_any(name), steps)
    except sb3_ext.InputError as error:
        return "refused", str(error)
    if report.problems:
        return "FAILED", " ".join(report.problems.values())
    if name.startswith(OPENSPIEL):
        register_openspiel(env_id, name.removeprefix(OPENSPIEL))
    else:
        sb3_ext.register_pettingzoo(env_id, partial(strict_env, name))
    env = sb3_ext.make_vec_env(env_id, 8, seed=0, opponents={"self": 4, "random": 4})
    settings: dict[str, Any] = {"n_steps": 16, "n_epochs": 1, "policy_kwargs": {"net_arch": [16]}}
    sb3_ext.MPPO("MlpPolicy", env, seed=0, **settings).learn(steps)
    return "trained", ""


def main(
    names: Annotated[
        list[str] | None, typer.Argument(help="As `sb3-ext check` takes them.", show_default="all")
    ] = None,
    steps: int = 500,
) -> None:
    warnings.simplefilter("ignore")
    classics = sorted(name for name in pettingzoo.aec_registry if name.startswith("classic/"))
    names = names or [*classics, *(OPENSPIEL + name for name in pyspiel.registered_names())]
    verdicts = Counter[str]()
    for number, name in enumerate(names):
        try:
            verdict, reason = verdict_on(name, f"Library{number}-v0", steps)
        except Exception as error:
            verdict, reason = "FAILED", f"{type(error).__name__}: {error}"
        verdicts[verdict] += 1
        print(f"{name}: {verdict}. {' '.join(reason.split()):.200}", flush=True)
    print(dict(verdicts))
    raise typer.Exit(bool(verdicts["FAILED"]))


if __name__ == "__main__":
    typer.run(main)
