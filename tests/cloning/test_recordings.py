import json
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest

from sb3_ext import MPPO, InputError, make_vec_env
from sb3_ext.algorithms import learner
from sb3_ext.core.spaces import action_layout
from sb3_ext.experience.recordings import lessons
from sb3_ext.experience.recordings.library import Library
from sb3_ext.experience.recordings.reading import Recording
from sb3_ext.experience.recordings.tracks import Valuation
from sb3_ext.experience.recordings.writing import RecordedGame, TrackWriter, write_recording
from sb3_ext.registry import make_game


def take_one(observation):
    return 0


def take_three(observation):
    return 2


def written(path, env_id, decisions, rewards=None, n_games=1, **settings):
    """:param decisions: each is a tick, an observation and an action"""
    game = make_game(env_id, **settings)
    writer = TrackWriter(action_layout(game.action_space))
    for decision in decisions:
        writer.add(*decision)
    own, rivals = np.zeros((2, decisions[-1][0] + 1, len(game.reward_names))) if rewards is None else rewards
    track = writer.finish(own, rivals, side=0)
    with write_recording(path, env_id, game) as recording:
        for number in range(n_games):
            recording.add_game(RecordedGame([track], "", None, "", identity=str(number)))
    return path


def nim_position(stones):
    return {"obs": np.eye(12, dtype=np.float32)[stones], "mask": np.arange(1, 4) <= stones}


def test_a_recording_gives_back_what_was_played_also_under_a_symmetry(tmp_path):
    game = make_game("LuxS2Small-v0")
    game.reset(0, (None, None))
    decisions = []
    for tick in range(140):
        actions = game.bot_actions("planner", np.arange(2))
        decisions.append((tick, {name: x[0] for name, x in game.observe(np.arange(1)).items()}, actions[0]))
        game.step(actions)
    path = written(tmp_path / "a.rec", "LuxS2Small-v0", decisions)
    assert path.stat().st_size < sum(x.nbytes for _, seen, _ in decisions for x in seen.values()) / 200
    (track,) = Recording(path).tracks
    assert track.n_chunks == 2
    for index, symmetry in enumerate((None, game.symmetries[4])):
        _, seen, actions = zip(*decisions[track.span(index)], strict=True)
        seen = {name: np.stack([each[name] for each in seen]) for name in seen[0]}
        chunk = track.chunk(index)
        masks = np.zeros((chunk.n_decisions, 32 * 32, 30), bool)
        masks[chunk.rows, chunk.cells] = chunk.masks
        assert np.array_equal(masks.ravel(), seen.pop("mask").ravel())
        assert np.array_equal(chunk.actions, np.reshape(actions, (-1, 32 * 32, 6))[chunk.rows, chunk.cells])
        expected = seen if symmetry is None else symmetry.observation(seen)
        found = chunk.observe(symmetry)
        assert all(np.array_equal(found[name], x) and found[name].dtype == x.dtype for name, x in expected.items())


@pytest.mark.parametrize(
    ("zero_sum", "discount_ticks", "expected"), [(0, True, [2.5, 6]), (0, False, [5, 6]), (0.5, True, [2, 4])]
)
def test_returns_follow_the_weights_and_the_discount_of_the_run_that_clones(
    tmp_path, zero_sum, discount_ticks, expected
):
    own = np.array([[0, 1], [0, 0], [0, 2], [1, 0]])
    rivals = np.array([[0, 0], [0, 0], [0, 4], [0, 0]])
    path = written(tmp_path / "a.rec", "Nim-v0", [(0, nim_position(5), 0), (2, nim_position(2), 1)], (own, rivals))
    weights = np.array([8, 1]) if discount_ticks else np.array([2, 2])
    returns = Recording(path).tracks[0].returns(0, Valuation(weights, zero_sum, 0.5, discount_ticks))
    assert returns.tolist() == expected


def test_the_baselines_by_hand(tmp_path):
    moves = [(9, 2), (8, 2), (7, 2), (6, 0), (5, 0), (4, 2), (2, 1), (1, 0), (1, 2)]
    path = written(tmp_path / "a.rec", "Nim-v0", [(t, nim_position(n), action) for t, (n, action) in enumerate(moves)])
    scores = MPPO("MlpPolicy", make_vec_env("Nim-v0")).score_cloning(path)
    assert scores["actions"] == 8  # the last is illegal
    assert scores["commonest_legal"] == 5 / 8  # guesses 2 2 2 2 2 2 0 0
    assert scores["repeat_last"] == 5 / 8  # guesses 2 2 2 2 0 0 0 0
    moves = [(9, 2), (9, 2), (9, 2), (9, 1), (9, 1)]
    path = written(tmp_path / "a.rec", "Nim-v0", [(t, nim_position(n), action) for t, (n, action) in enumerate(moves)])
    scores = MPPO("MlpPolicy", make_vec_env("Nim-v0")).score_cloning(path)
    assert (scores["commonest_legal"], scores["repeat_last"]) == (3 / 5, 4 / 5)


def test_an_action_that_the_mask_forbids_is_not_learned(tmp_path):
    path = written(tmp_path / "a.rec", "Nim-v0", [(0, nim_position(2), 2)] * 20)
    model = MPPO("MlpPolicy", make_vec_env("Nim-v0"), vf_coef=0)
    before = model.policy.parameters_to_vector()
    model.clone(path, epochs=2)
    assert np.array_equal(model.policy.parameters_to_vector(), before)


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    index = json.loads(members["recording.json"])
    change(index, members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, contents in (members | {"recording.json": json.dumps(index)}).items():
            archive.writestr(name, contents)


def flip_a_byte(path):
    contents = bytearray(path.read_bytes())
    contents[100] ^= 1
    path.write_bytes(contents)


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-30]), "is cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:300]), "is cut short"),
        (lambda path: path.write_bytes(b""), "is cut short"),
        (flip_a_byte, "0/0/0 fails its checksum"),
        (lambda path: rewritten(path, lambda index, _: index.update(format_version=2)), "newer format 2"),
        (lambda path: rewritten(path, lambda _, members: members.pop("0/0/rewards")), "rewards is missing"),
        (lambda path: rewritten(path, lambda index, _: index["games"][0]["tracks"][0].update(decisions=2)), "listed"),
        (lambda path: MPPO("MlpPolicy", make_vec_env("Nim-v0")).save(path), "is not a recording"),
        (Path.unlink, "There is no recording"),
        (lambda path: written(path, "Brawl-v0", [(0, {"obs": np.ones(6), "mask": np.ones(4, bool)}, 0)]), "Brawl-v0"),
        (lambda path: written(path, "Nim-v0", [(0, {"obs": np.ones(6), "mask": np.ones(3, bool)}, 0)]), r"obs \[6\]"),
    ],
)
def test_a_damaged_or_mismatched_recording_is_refused_with_the_cause(tmp_path, harm, cause):
    path = written(tmp_path / "a.rec", "Nim-v0", [(0, nim_position(5), 0)])
    harm(path)
    with pytest.raises(InputError, match=cause):
        MPPO("MlpPolicy", make_vec_env("Nim-v0")).clone(path)


def test_memory_does_not_grow_with_the_data(tmp_path, monkeypatch):
    """Numpy reports its arrays to tracemalloc. A game takes 1 MB once it is unpacked."""
    monkeypatch.setattr(lessons, "POOL_BYTES", 2**21)
    monkeypatch.setattr(learner, "_keep_freed_memory", lambda: None)  # its one block would hide the peak
    position = {"obs": np.ones(2001, np.float32), "mask": np.ones(3, bool)}
    model = MPPO("MlpPolicy", make_vec_env("Nim-v0", most_stones=2000), policy_kwargs={"net_arch": [4]})
    peaks = []
    for n_games in (1, 14, 48):
        decisions = [(tick, position, 0) for tick in range(128)]
        path = written(tmp_path / "a.rec", "Nim-v0", decisions, n_games=n_games, most_stones=2000)
        tracemalloc.start()
        model.clone(path, epochs=1, batch_size=32)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 2**21


def test_a_seed_gives_the_same_file_and_copies_of_a_game_are_held_out_together(run):
    command = ("record", "perfect", "--env", "Nim-v0", "--opponents", "perfect", "--episodes", 40, "--json", "-o")
    report = json.loads(run(*command, "a.rec"))
    run(*command, "b.rec")
    run(*command, "c.rec", "--seed", 1)
    assert Path("a.rec").read_bytes() == Path("b.rec").read_bytes() != Path("c.rec").read_bytes()
    assert report["games"] == 40 > 14 >= report["distinct_games"]
    library = Library(["a.rec"], 0.3)
    learned, scored = ({track.game for track in tracks} for tracks in (library.training, library.held_out))
    assert scored and not learned & scored and len(library.training) + len(library.held_out) == 40
    with pytest.raises(InputError, match="every game is also among those that are held out"):
        Library(["a.rec"], ["b.rec"])


def test_any_player_is_recorded_and_noise_leaves_its_choices(run):
    def choices(player, *flags):
        report = json.loads(run("record", player, "--env", "Nim-v0", "--episodes", 12, "--json", *flags))
        chunks = [track.chunk(0) for track in Recording(Path("games.rec")).tracks]
        stones = np.concatenate([chunk.observe(None)["obs"].argmax(axis=1) for chunk in chunks])
        return report, stones, np.concatenate([chunk.actions[:, 0] for chunk in chunks])

    function = "tests.cloning.test_recordings:take_one"
    report, stones, actions = choices(function, "--opponents", "self")
    assert not actions.any()
    assert (report["wins"], report["losses"]) == (12, 12)
    noisy, _, actions = choices(function, "--opponents", function, "--noise", 1)
    assert not actions.any() and noisy["decisions"] < choices(function, "--opponents", function)[0]["decisions"]

    report, stones, actions = choices("perfect", "--opponents", "perfect", "--winners")
    assert np.array_equal(actions + 1, stones % 4)
    assert report["wins"] + report["left_out"]["the player did not win"] == 12

    model = MPPO("MlpPolicy", make_vec_env("Nim-v0"), seed=0)
    model.save("model.zip")
    _, stones, actions = choices("model.zip", "--deterministic")
    positions = {name: np.stack([nim_position(n)[name] for n in stones]) for name in ("obs", "mask")}
    assert np.array_equal(actions, model.predict(positions, deterministic=True)[0])


def test_each_member_of_a_team_has_a_track(run):
    run("record", "random", "--env", "Brawl-v0", "--episodes", 2)
    assert len(Recording(Path("games.rec")).tracks) == 6


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("perfect", "Name the game with --env"),
        ("perfct --env Nim-v0", "Did you mean 'perfect'"),
        ("perfect random --env Nim-v0", "would play the same maps"),
        ("perfect --env Nim-v0 --opponents nobody", "Unknown player 'nobody'"),
        ("perfect --env Nim-v0 --maps a", "Unknown game setting 'map'"),
        ("perfect --env Nim-v0 -o a.zip", "file type for the recording"),
        ("perfect --env Nim-v0 --noise 2", "--noise must be between 0 and 1"),
        ("tests.cloning.test_recordings:take_three --env Nim-v0", "take_three gave an action that the observation's"),
        ("builtins:repr --env Nim-v0", "an action is whole numbers"),
        ("builtins:int --env Nim-v0", "The player builtins:int failed: TypeError"),
        ("nowhere:act --env Nim-v0", "Cannot import nowhere:act"),
        ("a.json perfect", "Name either replays"),
        ("a.json", "There is no replay at a.json"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_older_recording(run, command, cause):
    Path("games.rec").write_text("older")
    assert cause in run("record", *command.split())
    assert [path.read_text() for path in Path().iterdir()] == ["older"]
