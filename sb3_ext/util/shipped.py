"""What comes with the package besides code: the default recipes, and trained agents by name."""

from pathlib import Path

#: Each name, with its run's folder under pretrained/.
SHIPPED_AGENTS = {
    "battle": "muzero/Battle-v0_1",
    "battle-layouts": "mppo/Battle-v0_1",
    "connect4": "alphazero/Connect4-v0_1",
    "hexbattle": "mppo/HexBattle-v0_1",
    "hexbattle-selfplay": "mppo/HexBattle-v0_2",
    "lux": "mppo/LuxS2-v0_1",
    "lux-jobs": "mars/LuxS2Jobs-v0_1",
    "lux-quickstart": "quickstart/mppo/LuxS2-v0_1",
    "microrts": "mppo/MicroRTS-v0_1",
    "microrts-8x8": "mppo/MicroRTS8x8-v0_1",
}
SHIPPED_AGENTS_HINT = f"a shipped agent ({', '.join(SHIPPED_AGENTS)})"
_PACKAGE = Path(__file__).parents[1]


def shipped_folder(name: str) -> Path:
    """Inside the package, where setup.py copies it, or else beside the package, as in a checkout."""
    inside = _PACKAGE / name
    return inside if inside.is_dir() else _PACKAGE.parent / name


def _holds_a_model(path: Path) -> bool:
    """A folder of other things does not: Lux's starter kit has one named lux."""
    return path.is_file() or Path(f"{path}.zip").is_file() or any(path.glob("*.zip"))


def shipped_model(name: str | Path) -> Path | None:
    """The checkpoint that this name stands for, unless the user has a model of their own at that path."""
    if str(name) not in SHIPPED_AGENTS or _holds_a_model(Path(name)):
        return None
    run_dir = shipped_folder("pretrained") / SHIPPED_AGENTS[str(name)]
    env_name = run_dir.name.rpartition("_")[0]
    return run_dir / f"{env_name}.zip"
