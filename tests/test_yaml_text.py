import datetime

import pytest

from sb3_ext import InputError
from sb3_ext.util.yaml_text import parse_setting, read_yaml

LAUGHS = "[&a0 [1, 1, 1, 1], " + ", ".join(f"&a{n + 1} [{f'*a{n}, ' * 9}1]" for n in range(12)) + "]"
LONG_CHAIN = "[&a0 1, " + ", ".join(f"&a{n + 1} [*a{n}]" for n in range(50)) + "]"
MERGES = "[&a0 {x: 1}, " + ", ".join(f"&a{n + 1} {{<<: [{f'*a{n}, ' * 9}*a{n}]}}" for n in range(9)) + "]"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("032", 32),
        ("-08", -8),
        ("1_000", 1000),
        ("0x10", 16),
        ("00.5", 0.5),
        ("-.5", -0.5),
        ("3e-4", 3e-4),
        ("1e3", 1000),
        (".inf", float("inf")),
        ("1:30", "1:30"),
        ("1:30.5", "1:30.5"),
        ("2027-01-01", "2027-01-01"),
        ("!!timestamp 2027-01-01", datetime.date(2027, 1, 1)),
        ("=", "="),
        ("'032'", "032"),
        ("'no'", "no"),
        ("False", False),
        ("{on: 1, no: 2}", {"on": 1, "no": 2}),
        ("[&a {x: 1}, {<<: *a, y: 2}]", [{"x": 1}, {"x": 1, "y": 2}]),
    ],
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_value_is_what_a_person_would_take_it_for(text, value):
    assert repr(parse_setting(f"name:{text}", ":")[1]) == repr(value)


def test_a_word_that_could_be_a_name_or_a_flag_stays_a_flag_and_is_named():
    with pytest.warns(UserWarning, match="reads off as false.*'off' in quotes"):
        assert parse_setting("mode:off", ":") == ("mode", False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LAUGHS, "more than 100,000 values"),
        (MERGES, "more than 100,000 values"),
        ("[" * 5000 + "]" * 5000, "more than 32 levels"),
        (LONG_CHAIN, "more than 32 levels"),
        ("&a [*a]", "stands inside itself"),
        ("9" * 5000, "digits"),
        ("!!bool perhaps", "perhaps"),
        ("!!python/name:os.system", "constructor"),
    ],
    ids=lambda text: text[:20],
)
def test_an_absurd_value_is_refused_in_a_file_and_in_a_flag(tmp_path, text, message):
    (tmp_path / "a.yml").write_text(f"name: {text}")
    with pytest.raises(InputError, match=message):
        read_yaml(tmp_path / "a.yml")
    with pytest.raises(InputError, match=message):
        parse_setting(f"name:{text}", ":")


def test_a_file_above_the_limit_is_not_parsed(tmp_path):
    (tmp_path / "a.yml").write_text("#" * 2**20 + "\n")
    with pytest.raises(InputError, match="longer than 1 MB"):
        read_yaml(tmp_path / "a.yml")
