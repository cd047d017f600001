import pytest

from sb3_ext import InputError
from sb3_ext.core.schedules import parse_schedule, value_at

PHASES = {"phases": [{"value": 1, "until": 0.3}, {"value": "3e0", "from": 0.5, "until": 0.8}, {"value": 0}]}


@pytest.mark.parametrize(
    ("spec", "points"),
    [
        ("3e-4", {0: 3e-4, 1: 3e-4}),
        ("1_000", {0.5: 1000}),
        ("lin_2e-3", {0: 2e-3, 0.25: 1.5e-3, 1: 0}),
        ({"linear": [0, 10]}, {0: 0, 0.3: 3, 1.2: 10}),
        ("spike_4e-4", {0: 4e-6, 0.05: 2.02e-4, 0.1: 4e-4, 1: 4e-7}),
        ({"spike": 2, "start_factor": 0.5, "peak_at": 0.5, "end_factor": 0}, {0: 1, 0.5: 2, 0.75: 1, 1: 0}),
        (PHASES, {0: 1, 0.3: 1, 0.4: 2, 0.5: 3, 0.79: 3, 0.81: 0, 1: 0}),
    ],
)
def test_values_over_a_run(spec, points):
    schedule = parse_schedule("x", spec)
    assert {done: value_at(schedule, 1 - done) for done in points} == pytest.approx(points)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("cosine_1e-3", "Unknown schedule 'cosine'.*linear, phases, spike"),
        ({"spik": 1}, "Did you mean 'spike'"),
        ({"spike": 1, "peak": 0.2}, "Did you mean 'peak_at'"),
        ("lin_fast", "must be a number"),
        ({"linear": [0, 1, 0]}, "start, end"),
        ({"linear": [0.9, 1.1]}, "between 0 and 1"),
        ({"phases": [{"value": 1, "until": 0.6}, {"value": 0, "from": 0.5}]}, "`from` of phase 2"),
        ({"phases": [{"value": 1}, {"value": 0}]}, "`until` of phase 1"),
        (float("nan"), "finite"),
    ],
)
def test_a_bad_schedule_is_an_error_that_names_its_setting(spec, message):
    with pytest.raises(InputError, match=f"gamma.*{message}"):
        parse_schedule("gamma", spec, 0, 1)
