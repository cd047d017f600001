import json

import numpy as np
import pytest
import torch as th
from torch.nn import functional

from sb3_ext import MPPO, InputError, make_vec_env
from sb3_ext.export.gridnet import import_gridnet


def random_weights(planes=27):
    th.manual_seed(0)
    shapes = {f"encoder.{3 * n + 1}": (32 << n, 16 << n if n else planes, 3, 3) for n in range(4)}
    shapes |= {f"actor.{2 * n}": (256 >> n, 128 >> n if n < 3 else 78, 3, 3) for n in range(4)}
    shapes |= {"critic.1": (128, 256), "critic.3": (1, 128)}
    weights = {f"{name}.weight": th.randn(shape) / 20 for name, shape in shapes.items()}
    return weights | {f"{name}.bias": th.randn(shape[name.startswith("actor")]) for name, shape in shapes.items()}


def the_papers_forward(weights, boards):
    def layer(name):
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    hidden = boards.permute(0, 3, 1, 2).float()
    for n in (1, 4, 7, 10):
        hidden = functional.max_pool2d(functional.conv2d(hidden, *layer(f"encoder.{n}"), padding=1), 3, 2, 1)
        hidden = hidden.relu() if n < 10 else hidden
    values = functional.linear(functional.linear(hidden.flatten(1), *layer("critic.1")).relu(), *layer("critic.3"))
    for n in (0, 2, 4, 6):
        hidden = functional.conv_transpose2d(hidden.relu() if n else hidden, *layer(f"actor.{n}"), 2, 1, 1)
    return hidden.permute(0, 2, 3, 1), values


@pytest.mark.parametrize("planes", [27, 29])
def test_an_imported_model_is_the_papers_network_at_every_cell(planes, tmp_path):
    weights = random_weights(planes)
    nested = {
        key.replace("encoder", "encoder._encoder").replace("actor", "actor.deconv"): x for key, x in weights.items()
    }
    th.save(weights if planes == 27 else nested, tmp_path / "agent.pt")
    import_gridnet(tmp_path / "agent.pt").save(tmp_path / "model.zip")
    net = MPPO.load(tmp_path / "model.zip").policy.actor_critic
    boards = th.randint(2, (3, 16, 16, planes), dtype=th.uint8)
    heads = net(net.pack({"obs": boards.numpy(), "mask": np.ones((3, 16, 16, 78), bool)}))
    logits, values = the_papers_forward(weights, boards)
    th.testing.assert_close(heads.distribution.logits, logits.flatten(0, 2), atol=1e-4, rtol=1e-4)
    th.testing.assert_close(heads.values.seats, values[:, 0], atol=1e-4, rtol=1e-4)
    assert sum(x.numel() for x in net.parameters()) == 838_191 + (planes - 27) * 32 * 9


@pytest.mark.slow
def test_the_published_weights_beat_a_bot_from_both_sides_and_fine_tune(data_folder, run):
    run("import-gridnet", data_folder / "gridnet_encoder_decoder.npz", "-o", "model.zip")
    flags = ("--opponents", "lightRushAI", "--episodes", 4, "--json", "--env-kwargs", "map:basesWorkers16x16A")
    (result,) = json.loads(run("evaluate", "model.zip", *flags))
    assert (result["map"], result["wins"]) == ("basesWorkers16x16A", 4)
    flags = ("-i", "model.zip", "-n", 64, "-params", "n_envs:2", "n_steps:32")
    assert "Saving to" in run("train", "--algo", "mppo", "--env", "MicroRTS-v0", *flags)


def test_other_files_are_refused_by_name(tmp_path):
    weights = random_weights()
    np.savez(tmp_path / "short.npz", **{key: x for key, x in weights.items() if key != "critic.3.bias"})
    np.savez(tmp_path / "wide.npz", **weights | {"critic.1.weight": th.zeros(128, 512)})
    th.save(th.nn.Linear(1, 1), tmp_path / "module.pt")
    (tmp_path / "cut.npz").write_bytes((tmp_path / "wide.npz").read_bytes()[:5000])
    messages = {"short.npz": "critic.3.bias", "wide.npz": "128, 512", "module.pt": "plain state", "cut.npz": "damaged"}
    for name, message in messages.items():
        with pytest.raises(InputError, match=message):
            import_gridnet(tmp_path / name)


def test_the_linear_variants():
    env = make_vec_env("MicroRTS-v0", 2, opponents="passiveAI")
    critic, actor = (MPPO(f"Linear{name}Policy", env, n_steps=4).learn(8).policy for name in ("Critic", "Actor"))
    batch = critic.actor_critic.pack(env.reset())
    th.testing.assert_close(critic.actor_critic.network(batch)[1].norm(dim=1), th.ones(2))
    assert critic.actor_critic.value_net.in_features == 256
    assert [
        layer.weight.shape for layer in (actor.actor_critic.network.controller[0], actor.actor_critic.action_net)
    ] == [
        (32, 1),
        (78, 32),
    ]
    with pytest.raises(InputError, match=r"needs a 16x16 board.*8x8"):
        MPPO("LinearActorPolicy", make_vec_env("MicroRTS8x8-v0"))


@pytest.mark.slow
def test_enjoy_takes_the_earlier_ports_flags(run, tmp_path):
    th.save(random_weights(), tmp_path / "agent.pt")
    flags = ("--agent-file", "agent.pt", "--max-steps", 20, "--bot-envs", "coacAI=2", "randomBiasedAI=1")
    printed = run("enjoy", *flags, "--capture-video")
    assert printed.count("drew after 20 turns") == 3
    assert "as player 1" in printed
    videos = sorted(path.name for path in (tmp_path / "videos").iterdir())
    assert videos == ["agent-1-coacAI.mp4", "agent-2-coacAI.mp4", "agent-3-randomBiasedAI.mp4"]
