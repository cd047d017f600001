"""The hex battle's algorithms and networks at equal CPU time, scored greedily on fresh battles of the training map."""

from pathlib import Path

import typer

from sb3_ext.evaluation.matches import Contest, evaluate
from sb3_ext.storage.checkpoints import read_settings
from scripts.budget import train_for

ENV_ID, EPISODES = "HexBattle-v0", 384
# The networks other than the recipes' own clone `stupid` first, and then play mostly themselves.
_SELF_PLAY = "env_kwargs:dict(opponents=dict(stupid=1,self=3),max_steps=150,reward_weights=dict(lead=1))"
_CLONING = "warm_start:dict(bot='stupid',steps=30000,batch_size=64,learning_rate={})"
_ATTENTION = ("policy:'AttentionPolicy'", _CLONING.format(3e-3), _SELF_PLAY)
# Thirty times the weights want smaller steps.
_FLAT = ("policy:'FlatCnnPolicy'", "learning_rate:'lin_5e-4'", _CLONING.format(1e-3), _SELF_PLAY)
ROWS = {
    **{algo: (algo, ()) for algo in ("mppo", "mppg", "mppo_dna", "mppo_lstm", "mqrdqn")},
    "attention": ("mppo", _ATTENTION),
    "one_head": ("mppo", (*_ATTENTION, "policy_kwargs:dict(hex_heads=False)")),
    "flat": ("mppo", _FLAT),
    "residual": ("mppo", (*_FLAT, "policy_kwargs:dict(residual_blocks=2)")),
}


def wins(model: Path, opponent: str, seed: int) -> str:
    result = evaluate(
        Contest(str(model), opponent, seed=seed, deterministic=True, env_kwargs={"max_steps": 500}), EPISODES
    )
    low, high = result["win_rate_interval"]
    return f"{result['win_rate']:.0%} ({low:.0%}-{high:.0%})"


def main(folder: Path, row: list[str] | None = None, seed: list[int] | None = None, minutes: float = 5) -> None:
    for name in row or ROWS:
        algo, params = ROWS[name]
        for each in seed or (1, 2):
            run = train_for(minutes, algo, ENV_ID, each, folder / f"{name}_{each}", params)
            model = run / f"{ENV_ID}.zip"
            print(
                f"{name}, seed {each}: {read_settings(model, 'num_timesteps')['num_timesteps']:,} steps; "
                f"stupid {wins(model, 'stupid', each)}, tactician {wins(model, 'tactician', each)}; "
                f"untrained, stupid {wins(run / 'untrained.zip', 'stupid', each)}",
                flush=True,
            )


if __name__ == "__main__":
    typer.run(main)
