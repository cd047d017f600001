"""What goes into a Kaggle submission. tests/export/test_kaggle.py runs one."""

import io

import gymnasium as gym
import pytest
import torch as th

from sb3_ext import MPPO
from sb3_ext.export.kaggle import submission_files
from tests.storage.users_classes import Swish


class Dimmed(gym.ObservationWrapper):
    def observation(self, observation):
        return {**observation, "obs": observation["obs"] // 2}


def export(folder, model):
    model.save(folder / "agent.zip")
    return submission_files(str(folder / "agent.zip"), deterministic=False)[1]


def test_it_holds_the_agents_own_network_and_no_other(tmp_path):
    files = export(tmp_path, MPPO("UNetPolicy", "LuxS2Small-v0", policy_kwargs={"channels": [4, 4]}))
    modules = {name.rpartition("/")[2] for name in files}
    assert {"unet.py", "convolutional.py", "player.py"} <= modules and "window.py" not in modules


def test_a_wrapper_is_left_out_with_a_warning(tmp_path):
    model = MPPO("WindowPolicy", Dimmed(gym.make("LuxS2Small-v0")), policy_kwargs={"net_arch": [4]})
    with pytest.warns(UserWarning, match="submission goes without the wrapper Dimmed"):
        files = export(tmp_path, model)
    _, agent = th.load(io.BytesIO(files["agent.pt"]), weights_only=False)
    assert agent.lens is None


def test_a_users_module_that_it_would_need_is_named(tmp_path):
    model = MPPO("WindowPolicy", "LuxS2Small-v0", policy_kwargs={"net_arch": [4], "activation_fn": Swish})
    with pytest.warns(UserWarning, match="lacks tests.storage.users_classes, which its Swish needs"):
        export(tmp_path, model)
