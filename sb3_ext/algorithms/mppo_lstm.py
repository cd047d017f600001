"""Masked PPO with a memory."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, TrainFreq

from sb3_ext.algorithms.mppo import MPPO
from sb3_ext.algorithms.settings import count
from sb3_ext.experience.policy_collector import PolicyOrders
from sb3_ext.policies.policies import POLICIES, CnnPolicy, MaskedPolicy, MlpPolicy, MultiInputPolicy


class MPPOLSTM(MPPO):
    """`MPPO` with an LSTM after any network. Its size is `lstm_hidden_size`, among the `policy_kwargs`.

    The LSTM takes one step for each of a seat's decisions, and starts each episode from zeros.

    :param sequence_length: how many decisions the gradient goes back through, at most. Each sequence
        starts from the state that the rollout had there.
    """

    algo_name = "mppo_lstm"
    checks: ClassVar = {**MPPO.checks, "sequence_length": count()}
    policy_parts: ClassVar[Mapping[str, Any]] = {"lstm_hidden_size": 128}
    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        **POLICIES,
        # sb3-contrib's names
        "MlpLstmPolicy": MlpPolicy,
        "CnnLstmPolicy": CnnPolicy,
        "MultiInputLstmPolicy": MultiInputPolicy,
    }
    search_space: ClassVar = {**MPPO.search_space, "sequence_length": [4, 8, 16, 32]}

    def __init__(
        self, policy: str | type[MaskedPolicy], env: GymEnv | str, *args: Any, sequence_length: int = 32, **kwargs: Any
    ) -> None:
        self.sequence_length = sequence_length
        super().__init__(policy, env, *args, **kwargs)

    def _orders(self, length: TrainFreq, use_masking: bool) -> PolicyOrders:
        return replace(super()._orders(length, use_masking), sequence_length=self.sequence_length)
