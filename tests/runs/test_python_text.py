import numpy as np
import pytest
import torch as th
from rl_zoo3 import utils

from sb3_ext import InputError
from sb3_ext.runs.python_text import parse_flag_setting


def value_of(text):
    return parse_flag_setting(f"name:{text}", vars(utils) | {"np": np})[1]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("map.txt", "map.txt"),
        ("input/map", "input/map"),
        ("gym.json", "gym.json"),
        ("[map.txt, max.txt]", ["map.txt", "max.txt"]),
        ("maps/a (1).txt", "maps/a (1).txt"),
        ("{min: 1, max: 3}", {"min": 1, "max": 3}),
        ("[min, max]", ["min", "max"]),
        ("{map: nn}", {"map": "nn"}),
        ("032", 32),
        ("'map.txt'", "map.txt"),
        ("2**3 * 5", 40),
        ("[4] * 2", [4, 4]),
        ("np.pi", np.pi),
        ("{'dtype': float}", {"dtype": float}),
        ("{'activation_fn': th.nn.ELU}", {"activation_fn": th.nn.ELU}),
        ("dict(sizes=list(range(2)))", {"sizes": [0, 1]}),
    ],
)
def test_a_flags_value_is_python_only_where_it_is_meant_so(text, value):
    assert value_of(text) == value


def test_the_name_of_a_file_that_is_there_is_never_evaluated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("map(1).txt", "os.name", "32"):
        (tmp_path / name).touch()
    assert [value_of(text) for text in ("map(1).txt", "os.name", "32")] == ["map(1).txt", "os.name", 32]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("10**10**10", r"above 2\*\*1024"),
        ("pow(10, 10**10)", r"above 2\*\*1024"),
        ("1 << 10**12", r"above 2\*\*1024"),
        ("[64] * 10**10", "more than 100,000 values"),
        ("list(range(10**10))", "more than 100,000 values"),
        ("[[[0] * 1000] * 1000] * 1000", "more than 100,000 values"),
        ("[" * 100 + "]" * 100, "more than 32 levels"),
        ("[" * 5000 + "]" * 5000, "more than 32 levels"),
        ("1/0", "ZeroDivisionError"),
    ],
    ids=lambda text: text[:20],
)
def test_absurd_python_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        value_of(text)
