"""Each kind of value comes back from a file as it went in."""

import io
import json
import pkgutil
import zipfile
from collections import OrderedDict, deque
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.type_aliases import TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.utils import FloatSchedule, LinearSchedule

import sb3_ext
from sb3_ext import InputError, MultiDiscreteArray
from sb3_ext.core.preprocessing import Preprocessing
from sb3_ext.core.schedules import parse_schedule
from sb3_ext.storage.encoding import Decoder, Encoder
from sb3_ext.storage.names import REGISTRY, name_of
from sb3_ext.storage.state import add_state, read_state
from tests.storage import users_classes as own


def stored(value):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("sb3_ext.json", '{"format_version": 2, "algo": "mppo"}')
    add_state(file, {"value": value})
    return file


def text_of(file):
    with zipfile.ZipFile(file) as archive:
        return archive.read("resume.json").decode()


def again(value, trusted=False):
    return read_state(stored(value), trusted=trusted)["value"]


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 2**100, -0.0, 0.1, "é\udc80", b"\x00\xff"],
        (float("inf"), float("-inf"), float("nan"), (), [()]),
        {1: "a", (2, 3): {"1": None}, None: {4}, 0.5: frozenset()},
        {":type:": "tuple", ":serialized:": "text", ":name:": "os:getcwd"},
        OrderedDict(b=1, a=2),
        deque([{"r": np.float32(0.1), "l": np.int32(3)}], maxlen=5),
        [np.float64("inf"), np.bool_(True), np.uint64(2**64 - 1), np.float16(0.1), np.str_("a"), np.dtype("f4")],
        [np.zeros((0, 3), np.int8), np.array(2.5), np.array([[np.nan], [1]], "f4"), np.arange(40).reshape(5, 8).T],
        [np.array([(1, 0.5)], [("a", "i4"), ("b", "f4")]), np.array(["ab"]), np.array([1j])],
        [th.arange(30), th.tensor(True), th.device("cuda:1"), Path("a/b.txt")],
        [th.nn.ReLU, th.optim.AdamW, sb3_ext.WindowPolicy, partial(th.nn.LeakyReLU, 0.2, inplace=True)],
        [parse_schedule("", "spike_1e-3"), FloatSchedule(0.2), FloatSchedule(LinearSchedule(1, 0.1, 0.5))],
        TrainFreq(4, TrainFrequencyUnit.EPISODE),
        Preprocessing({"obs": (np.arange(20.0), np.ones(20))}, 5.0, 2),
    ],
    ids=lambda value: type(value).__name__,
)
def test_ours_and_the_libraries_values_need_no_trust_and_are_strict_json(value):
    assert repr(again(value)) == repr(value)
    json.loads(text_of(stored(value)), parse_constant=pytest.fail)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-np.inf, np.inf, (3,)),
        spaces.Box(0, 1, (), np.float64),
        spaces.Box(0, 1, (4, 5), np.bool_),
        spaces.Box(0, np.inf, (2,), np.int64),
        spaces.Box(np.arange(40.0).reshape(5, 8), 50, dtype=np.float64),
        spaces.Discrete(5, start=-2),
        spaces.MultiDiscrete([[2, 3], [4, 5]], np.int8, start=[[0, 1], [0, 0]]),
        spaces.Tuple([spaces.MultiBinary(3), spaces.MultiBinary([3]), spaces.MultiBinary((2, 3))]),
        spaces.Dict([("z", spaces.Discrete(2)), ("a", spaces.Dict(b=spaces.Discrete(3)))]),
        MultiDiscreteArray((3, 4), (3, 4, 2), {1: (0, (1, 2))}),
    ],
    ids=lambda space: type(space).__name__,
)
def test_a_space_is_equal_and_draws_the_same(space):
    loaded = again(space)
    assert (loaded, repr(loaded)) == (space, repr(space))
    space.seed(0)
    loaded.seed(0)
    assert repr(loaded.sample()) == repr(space.sample())


def test_a_boards_bounds_are_stored_once():
    board = spaces.Box(0, np.tile(np.arange(1, 9, dtype=np.uint8), (64, 64, 1)), dtype=np.uint8)
    assert again(board) == board
    assert len(stored(board).getvalue()) < 1000


def test_a_generator_and_a_state_dict_go_on_working():
    generator = np.random.default_rng(3)
    assert again(generator).random() == generator.random()
    layer = th.nn.BatchNorm1d(20)
    layer(th.randn(4, 20))
    fresh = th.nn.BatchNorm1d(20)
    fresh.load_state_dict(again(layer.state_dict()))
    assert fresh.running_mean.equal(layer.running_mean)


def test_a_tensor_from_an_accelerator_goes_to_the_device_asked_for_and_others_stay():
    node = Encoder("").encode([th.ones(2), th.ones(2)])
    node[1]["is_on_cpu"] = False
    assert [tensor.device.type for tensor in Decoder(None, "meta").decode(node)] == ["cpu", "meta"]


def test_what_was_one_object_stays_one():
    array = np.zeros(3)
    layers = [64]
    first, second, other, *lists = again([array, array, np.zeros(3), layers, layers])
    assert first is second is not other
    assert lists == [[64], [64]]


@pytest.mark.parametrize(
    "value",
    [own.Colour.RED, own.Point(1, (2,)), own.Slotted(3), own.Doubled(2), own.constant, own.Swish],
    ids=lambda value: type(value).__name__,
)
def test_a_users_importable_things_go_by_their_path_and_need_trust(value):
    assert again(value, trusted=True) == value
    assert ":serialized:" not in text_of(stored(value))
    with pytest.raises(InputError, match=r"'value' names 'tests\.storage\.users_classes:"):
        again(value)


def not_data():
    class Local:
        size = 3

    loop = []
    loop.append(loop)
    twice = own.Decay([1])
    twice.alias = twice.start
    return {
        "lambda": (lambda: 3, lambda loaded: loaded() == 3),
        "local class": (Local(), lambda loaded: loaded.size == 3),
        "subclass of dict": (own.Bag(a=1), lambda loaded: (type(loaded), loaded) == (own.Bag, {"a": 1})),
        "loop": (loop, lambda loaded: loaded[0] is loaded),
        "aliases in an object": (twice, lambda loaded: loaded.alias is loaded.start),
        "array of objects": (np.array([{}, 1]), lambda loaded: loaded.tolist() == [{}, 1]),
        "module": (th.nn.ReLU(), lambda loaded: loaded(th.tensor(-1)) == 0),
        "gradient": (th.ones(1, requires_grad=True), lambda loaded: loaded.requires_grad),
        "method": (own.Decay(2).__call__, lambda loaded: loaded(1) == 2),
    }


@pytest.mark.parametrize("kind", not_data())
def test_what_is_not_data_is_pickled_and_needs_trust(kind):
    value, is_right = not_data()[kind]
    assert is_right(again([np.arange(99), value], trusted=True)[1])
    assert not [name for name in zipfile.ZipFile(stored([np.arange(99), value])).namelist() if name.endswith(".npy")]
    with pytest.raises(InputError, match="'value' is pickled"):
        again(value)


def test_each_registered_class_is_where_the_registry_says():
    assert {name: name_of(pkgutil.resolve_name(path)) for name, path in REGISTRY.items()} == {x: x for x in REGISTRY}


def test_each_public_policy_is_registered():
    policies = {name for name in sb3_ext.__all__ if name.endswith("Policy")} - {"MaskedPolicy"}
    assert {name_of(getattr(sb3_ext, name)) for name in policies} == policies
