"""Format 2, through `save` and `load`."""

import io
import json
import pickle
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest
import torch as th
from stable_baselines3.common.save_util import load_from_zip_file

import sb3_ext
from sb3_ext import MPPO, InputError, make_vec_env
from sb3_ext.registry import load_model
from sb3_ext.storage.checkpoints import read_settings
from sb3_ext.storage.format_1 import read_resume_state
from sb3_ext.storage.state import add_state, read_state
from sb3_ext.storage.trust import distrusting
from tests.conftest import ROOT
from tests.storage import users_classes as own
from tests.tiny_games import Match

STORED = ROOT / "tests/stored"
OLD = sorted(path for path in STORED.glob("checkpoints/*.zip") if path.stem != "own_schedule")

POSING = {":type:": "sb3.RunningMeanStd", "state": {"path": "not_imported_yet:Wrapper"}}


def small(policy="MlpPolicy", algorithm=MPPO, **settings):
    return algorithm(policy, make_vec_env("Nim-v0", 2), n_steps=8, batch_size=16, n_epochs=1, seed=0, **settings)


def saved(model, **options):
    model.save(file := io.BytesIO(), **options)
    return file


def weights(model):
    return model.policy.parameters_to_vector().tolist()


def edited(file, members=(), **entries):
    """With these members in place of its own, and these entries in its data. None removes a member."""
    with zipfile.ZipFile(file) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    contents["data"] = json.dumps(json.loads(contents["data"]) | entries)
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as archive:
        for name, member in (contents | dict(members)).items():
            if member is not None:
                archive.writestr(name, member)
    return copy


def torch_file(value):
    th.save(value, file := io.BytesIO())
    return file.getvalue()


@pytest.fixture(scope="module")
def plain():
    return saved(small().learn(16))


@pytest.fixture
def forbid_unpickling(monkeypatch):
    """torch's reader of weights is none of these: it builds tensors and plain containers alone."""

    def refuse(*args, **kwargs):
        pytest.fail("Something was unpickled.")

    class Unpickler:
        __init__ = refuse

    def forbid():
        for module in (pickle, cloudpickle):
            monkeypatch.setattr(module, "load", refuse)
            monkeypatch.setattr(module, "loads", refuse)
        monkeypatch.setattr(pickle, "Unpickler", Unpickler)

    return forbid


@pytest.mark.parametrize("path", OLD, ids=lambda path: path.stem)
def test_each_algorithm_is_json_and_tensors_and_loads_with_nothing_unpickled(path, forbid_unpickling):
    old = load_model(path)
    file = saved(old)
    with zipfile.ZipFile(file) as archive:
        kinds = {name.rpartition(".")[2] for name in archive.namelist()}
        data = archive.read("data").decode()
    assert kinds <= {"data", "json", "pth", "npy", "txt", "_stable_baselines3_version"}
    assert ":serialized:" not in data and "sb3_ext." not in data

    forbid_unpickling()
    new = type(old).load(file, trusted=False)
    assert weights(new) == weights(old)
    names = json.loads(data).keys() - {"seed"}
    assert {name: repr(vars(new)[name]) for name in names} == {name: repr(vars(old)[name]) for name in names}
    with pytest.raises(pytest.fail.Exception, match="unpickled"):  # so the guard does work
        load_model(path)


@pytest.mark.parametrize("algorithm", [sb3_ext.MQRDQN, sb3_ext.MuZero])
@pytest.mark.parametrize("policy", ["FlatCnnPolicy", "AttentionPolicy", "InfluencePolicy"])
def test_the_networks_that_off_policy_algorithms_name_are_registered(algorithm, policy):
    sizes = {"width": 16} | ({"n_quantiles": 2} if algorithm is sb3_ext.MQRDQN else {})
    model = algorithm(policy, make_vec_env("HexBattle-v0"), buffer_size=8, policy_kwargs=sizes)
    assert weights(algorithm.load(saved(model), trusted=False)) == weights(model)


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        (sb3_ext.MQRDQN, {"learning_starts": 10}),
        (sb3_ext.MuZero, {"learning_starts": 10, "search": {"n_simulations": 2}}),
        (sb3_ext.MPPG, {"n_steps": 16}),
    ],
)
def test_the_buffers_of_a_run_are_data_and_are_learned_from(algorithm, settings, forbid_unpickling):
    model = algorithm("MlpPolicy", make_vec_env("Nim-v0", 2), batch_size=8, seed=0, **settings).learn(64)
    add_state(file := saved(model), model.resume_state())
    copied = pickle.loads(cloudpickle.dumps(model.resume_state()))
    forbid_unpickling()
    outcomes = []
    for state in (read_state(file, trusted=False), copied):
        resumed = algorithm.load(file, make_vec_env("Nim-v0", 2), trusted=False)
        vars(resumed).update(state)
        if algorithm is sb3_ext.MPPG:
            resumed.n_policy_iterations = 3
        outcomes.append(weights(resumed.learn(32, reset_num_timesteps=False)))
    assert outcomes[0] == outcomes[1] != weights(model)


def test_a_lambda_is_saved_as_before_and_refused_by_its_entry():
    file = saved(small(learning_rate=lambda progress: 0.5 * progress))
    assert MPPO.load(file).lr_schedule(0.5) == 0.25
    with pytest.raises(InputError, match="entry 'learning_rate' is pickled"):
        MPPO.load(file, trusted=False)


def test_a_class_of_the_main_script_travels_in_the_file(monkeypatch):
    policy = type("Mine", (sb3_ext.MlpPolicy,), {"__module__": "__main__"})
    with monkeypatch.context() as patch:
        patch.setattr(sys.modules["__main__"], "Mine", policy, raising=False)
        file = saved(small(policy))
    assert type(MPPO.load(file).policy).__name__ == "Mine"


def test_a_users_classes_load_by_their_paths_with_nothing_unpickled(forbid_unpickling):
    settings = {"learning_rate": own.Decay(0.5), "clip_range": own.constant}
    file = saved(small(own.OwnPolicy, policy_kwargs={"activation_fn": own.Swish}, **settings))
    forbid_unpickling()
    model = MPPO.load(file)
    assert (type(model.policy), model.policy_kwargs["activation_fn"]) == (own.OwnPolicy, own.Swish)
    assert (model.lr_schedule(0.5), model.clip_range(1)) == (0.125, 0.125)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"gamma": {":name:": "not_imported_yet:rate"}}, "'gamma' names 'not_imported_yet:rate'"),
        ({"extra": [{"a": {":type:": "not_imported_yet:Rate", "state": None}}]}, "'extra' names"),
        ({"env": "not_imported_yet:Env-v0"}, "'env' holds an env"),
        ({"env_id": "not_imported_yet:Env-v0"}, "'env_id' names a module"),
        ({"env_wrappers": {":type:": "tuple", "items": [POSING]}}, "names the wrapper 'not_imported_yet:Wrapper'"),
        ({"env_wrappers": [POSING]}, "'env_wrappers' is not a tuple"),
        ({"_setup_model": {":name:": "torch.ReLU"}}, "'_setup_model' would replace a method"),
    ],
)
def test_an_untrusted_file_is_refused_before_anything_is_imported(plain, entries, message, tmp_path, monkeypatch):
    (tmp_path / "not_imported_yet.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=message):
        MPPO.load(edited(plain, **entries), trusted=False)


def test_format_1_needs_trust(forbid_unpickling):
    forbid_unpickling()
    with pytest.raises(InputError, match=r"mppo\.zip is not trusted.*format 1.*'policy_class'"):
        MPPO.load(STORED / "checkpoints/mppo.zip", trusted=False)
    with pytest.raises(InputError, match="trusted must be true or false"):
        MPPO.load(STORED / "checkpoints/mppo.zip", trusted="false")


def test_the_switch_covers_every_reader_and_thread_and_child_process(plain, tmp_path):
    path = tmp_path / "own.zip"
    small(clip_range=own.constant).save(path)
    resume = STORED / "runs/mppg/Race-v0_1/resume.zip"
    readers = (
        lambda: MPPO.load(path),
        lambda: read_settings(path, "num_timesteps"),
        lambda: make_vec_env("Nim-v0", opponents=str(path)),
        lambda: read_resume_state(resume),
    )
    with distrusting(), ThreadPoolExecutor(1) as thread:
        with distrusting(False):
            assert MPPO.load(plain).num_timesteps == 16
        for reader in readers:
            assert "is not trusted" in str(thread.submit(reader).exception())
        assert MPPO.load(path, trusted=True).clip_range(1) == 0.125
        child = [sys.executable, "-c", "from sb3_ext.storage.trust import is_trusted; print(is_trusted())"]
        assert subprocess.check_output(child, cwd=ROOT, text=True).strip() == "False"
    assert all(reader() for reader in readers)


def test_custom_objects_stand_in_for_what_can_no_longer_be_imported(plain):
    file = edited(plain, ent_coef={":name:": "gone_module:rate"})
    with pytest.raises(InputError, match=r"'ent_coef'.*needs gone_module:rate.*custom_objects"):
        MPPO.load(file)
    model = MPPO.load(file, custom_objects={"ent_coef": 0.25, "not_in_the_file": 1})
    assert model.ent_coef == 0.25 and not hasattr(model, "not_in_the_file")
    with pytest.warns(UserWarning, match="'ent_coef'.*is left out"):
        assert MPPO.load(edited(plain, ent_coef={":name:": "math:renamed"})).ent_coef == 0


def test_a_keyword_of_load_takes_effect_or_is_named(plain, recwarn):
    model = MPPO.load(plain, make_vec_env("Nim-v0", 2), stats_window_size=3, n_steps=4, verbose=0)
    model.learn(8, reset_num_timesteps=False)
    assert (model.ep_info_buffer.maxlen, model.n_steps, recwarn.list) == (3, 4, [])
    with pytest.warns(UserWarning, match="'n_step', which is no setting of MPPO"):
        MPPO.load(plain, n_step=5)


def test_a_subclass_keeps_its_own_attributes_and_torch_variables():
    class Mine(MPPO):
        def _setup_model(self):
            super()._setup_model()
            self.temperature = th.zeros(1)

        def _get_torch_save_params(self):
            return super()._get_torch_save_params()[0], ["temperature"]

    model = small(algorithm=Mine).learn(16)
    model.temperature += 2
    model.visits = {(0, 1): np.arange(30)}
    model.secret = "left out"
    loaded = Mine.load(saved(model, exclude=["secret"], include=["_last_obs"]), trusted=False)
    assert (loaded.temperature.item(), loaded.visits[0, 1].tolist()) == (2, list(range(30)))
    assert np.array_equal(loaded._last_obs["obs"], model._last_obs["obs"]) and not hasattr(loaded, "secret")


def test_an_included_env_and_replay_buffer_come_back():
    model = sb3_ext.MQRDQN("MlpPolicy", Match(), buffer_size=50).learn(20)
    loaded = sb3_ext.MQRDQN.load(saved(model, include=["env", "replay_buffer"]))
    assert loaded.replay_buffer.size() == model.replay_buffer.size()
    assert loaded.learn(8).num_timesteps == 8


def test_sb3s_own_ways_into_the_zip_work(plain, tmp_path, capsys):
    (tmp_path / "model.zip").write_bytes(plain.getvalue())
    model = small()
    model.set_parameters(str(tmp_path / "model.zip"))
    with (tmp_path / "model.zip").open("rb") as file:
        assert weights(model) == weights(MPPO.load(file, print_system_info=True))
    assert "== SAVED MODEL SYSTEM INFO ==\n- OS" in capsys.readouterr().out
    data, parameters, _ = load_from_zip_file(tmp_path / "model.zip")
    assert (data["n_steps"], set(parameters)) == (8, {"policy", "policy.optimizer"})


@pytest.mark.parametrize(("name", "written"), [("Doors-v1", "Doors-v1.zip"), ("Doors-v1.5", "Doors-v1.5")])
def test_a_suffix_is_added_by_sb3s_rule(plain, tmp_path, name, written):
    MPPO.load(plain).save(tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [written]
    assert MPPO.load(tmp_path / name).num_timesteps == 16


ZERO = {":type:": "array", "dtype": "float32", "shape": [1], "values": [0]}
HUGE_BOX = {":type:": "Box", "shape": [10**6] * 3, "low": ZERO, "high": ZERO}


@pytest.mark.parametrize(
    ("members", "entries", "message"),
    [
        ({"sb3_ext.json": None}, {}, "not saved by an sb3_ext algorithm"),
        ({"sb3_ext.json": "{"}, {}, "sb3_ext.json is not JSON"),
        ({"sb3_ext.json": '{"format_version": "2"}'}, {}, "format_version.*is '2'"),
        ({"sb3_ext.json": '{"format_version": 2}'}, {}, "names no algo"),
        ({"data": None}, {}, "has no data"),
        ({"data": "[]"}, {}, "data is not a JSON object"),
        ({"data": "[" * 5000}, {}, "data is not JSON"),
        ({"data": "{}"}, {}, "has no policy_class"),
        ({"policy.pth": None}, {}, "No model can be built.*do not match"),
        ({"policy.pth": ""}, {}, "No model can be built"),
        ({"policy.pth": "text"}, {}, "No model can be built"),
        ({"policy.pth": torch_file(own.Decay(1))}, {}, "weights are not plain tensors"),
        ({}, {"policy_kwargs": {"net_arch": [3, 3]}}, "(?s)No model can be built.*size mismatch"),
        ({}, {"policy_class": {":name:": "torch.ReLU"}}, "has no policy_class"),
        ({}, {"policy_class": {":name:": "LaterPolicy"}}, "'policy_class'.*knows nothing named 'LaterPolicy'"),
        ({}, {"action_space": "Discrete(3)"}, "has no action_space"),
        ({}, {"action_space": {":type:": "Discrete"}}, "'action_space'.*cannot be read"),
        ({}, {"observation_space": HUGE_BOX}, "'observation_space'.*would take"),
        ({}, {"gamma": "high"}, "gamma"),
        ({}, {"extra": {":type:": "array", "member": "lost.npy"}}, "'extra'.*lost.npy"),
        ({}, {"extra": {":type:": "array", "member": "policy.pth"}}, "'extra'.*cannot be read"),
        ({}, {"extra": {":type:": "array", "dtype": "O", "shape": [], "values": [1]}}, "not a type of number"),
        ({}, {"extra": {":type:": "torch.Adam", "state": {}}}, "never stored whole"),
        ({}, {"extra": {":same:": 4}}, "'extra'.*cannot be read"),
        ({}, {"extra": {":type:": []}}, "'extra'.*cannot be read"),
        ({}, {"extra": {":serialized:": "AAAA"}}, "'extra' cannot be unpickled"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_or_edited_file_gets_a_message(plain, members, entries, message):
    with pytest.raises(InputError, match=message):
        MPPO.load(edited(plain, members, **entries))


def test_a_file_cut_anywhere_is_said_to_be_cut_short(plain):
    contents = plain.getvalue()
    for length in range(0, len(contents), 1500):
        with pytest.raises(InputError, match="cut short"):
            MPPO.load(io.BytesIO(contents[:length]))


@pytest.mark.parametrize(
    ("offset", "bits"), [(-9000, 1), (6, 128), (8, 1), (10, 64)], ids=["weights", "version", "password", "method"]
)
def test_a_flipped_bit_is_noticed(plain, offset, bits):
    contents = bytearray(plain.getvalue())
    contents[zipfile.ZipFile(plain).start_dir + offset] ^= bits
    with pytest.raises(InputError, match="damaged"):
        MPPO.load(io.BytesIO(contents))


def test_a_file_that_an_editor_and_a_mac_have_saved_again_reads_the_same(plain):
    text = json.dumps(json.loads(zipfile.ZipFile(plain).read("data")), indent=4).replace("\n", "\r\n")
    members = {"data": text.encode("utf-8-sig"), "__MACOSX/._policy.pth": "resources"}
    assert weights(MPPO.load(edited(plain, members))) == weights(MPPO.load(plain))
