"""What was asked of each stored file when it was made, and is asked of it again."""

import torch as th

_GAMES = ("--opponents", "random", "--deterministic", "--gym-packages", "tests.stored.users_code")
EVALUATION = (*_GAMES, "--episodes", 20, "--json")
WATCHING = (*_GAMES, "--episodes", 4, "--once")


def outputs(player, observation):
    """Of a model or a policy: its actions, and its values if it has a critic that needs no memory."""
    policy = getattr(player, "policy", player)
    found = {"actions": player.predict(observation, deterministic=True)[0]}
    if hasattr(policy, "predict_values") and not policy.lstm_hidden_size:
        with th.no_grad():
            found["values"] = policy.predict_values(observation).numpy()
    return found
