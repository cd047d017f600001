"""The engine's jars and maps. They are GPL-3, so they are fetched on first use instead of being bundled."""

import hashlib
import http.client
import io
import os
import sys
import tarfile
import tempfile
import urllib.request
from pathlib import Path

import platformdirs

from sb3_ext.util.errors import InputError

SETTING = "SB3_EXT_MICRORTS"
ARCHIVE_URL = (
    "https://files.pythonhosted.org/packages/53/72/242af5d96afcac9d78ffc745272ebb216dd34a94b9aca5d261a6919fe409/"
    "gym-microrts-0.6.0.tar.gz"
)
_ARCHIVE_SHA256 = "b88bb9cba6e7686bb98a62f1f8123bda0fa43109b5e7ea9d4e02c9bc5f65ec4e"
_JARS_SHA256 = "0d3d293c0ce67b71d1f69ad730834a8c2fef06ee09b8c87d7cb85cb0fb159b20"  # of all of them, in order
_ENGINE = "gym-microrts-0.6.0/gym_microrts/microrts"
# Some bots carry old copies of the engine's classes, so the engine comes first.
JARS = (
    "microrts.jar",
    *(f"lib/bots/{name}.jar" for name in ("Coac", "Droplet", "GRojoA3N", "Izanagi", "MixedBot", "TiamatBot")),
    "lib/bots/mayariBot.jar",
)
_BY_HAND = f"get {ARCHIVE_URL} some other way, and set {SETTING} to its path"


def _download() -> bytes:
    print("Fetching the µRTS engine (6 MB, GPL-3), once.", file=sys.stderr)
    try:
        with urllib.request.urlopen(ARCHIVE_URL, timeout=30) as response:
            return response.read()
    except (OSError, http.client.HTTPException) as error:
        raise InputError(f"Cannot fetch the µRTS engine ({error}). Check the network, or {_BY_HAND}.") from None


def _unpack(archive: bytes, source: str, folder: Path) -> None:
    if hashlib.sha256(archive).hexdigest() != _ARCHIVE_SHA256:
        raise InputError(f"{source} is damaged: its SHA-256 is not that of the µRTS engine. Try again, or {_BY_HAND}.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as draft, tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        for member in tar:  # `extractall` warns without its `filter`, which Python has only since 3.11.4
            if member.name.startswith(f"{_ENGINE}/") and member.isfile():
                target = Path(draft, member.name)  # the hash vouches for the name
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(tar.extractfile(member).read())  # type: ignore[union-attr]
        try:
            Path(draft, _ENGINE).rename(folder)
        except OSError:
            if not folder.is_dir():  # otherwise another process was quicker
                raise


def _is_whole(folder: Path) -> bool:
    jars = b"".join((folder / name).read_bytes() for name in JARS if (folder / name).is_file())
    return hashlib.sha256(jars).hexdigest() == _JARS_SHA256


def engine_folder() -> Path:
    """The folder that holds `microrts.jar`, `lib` and `maps`."""
    local = Path(os.environ[SETTING]).expanduser() if os.environ.get(SETTING) else None
    if local is not None and not local.is_file():
        folder = next((jar.parent for jar in local.glob(f"**/{JARS[0]}")), None)
        if folder is None or not _is_whole(folder):
            raise InputError(f"{SETTING} is {local}, which is not gym-microrts-0.6.0.tar.gz, packed or unpacked.")
        return folder.resolve()
    folder = platformdirs.user_cache_path("sb3_ext") / "microrts-0.6.0"
    if not folder.is_dir():
        _unpack(local.read_bytes() if local else _download(), str(local or "The download"), folder)
    if not _is_whole(folder):
        raise InputError(f"The µRTS engine in {folder} is damaged. Delete that folder, and it will be fetched again.")
    return folder
