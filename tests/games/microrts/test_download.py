import hashlib
import io
import shutil
import socket
import tarfile

import pytest

from sb3_ext import InputError
from sb3_ext.games.microrts import download

MAKE = "import sb3_ext; sb3_ext.make_vec_env('MicroRTS-v0')"


@pytest.fixture(scope="module")
def real_folder():
    return download.engine_folder()


@pytest.fixture
def archive(real_folder, tmp_path, monkeypatch):
    """The real jars packed anew, as what an empty cache fetches."""
    contents = io.BytesIO()
    with tarfile.open(fileobj=contents, mode="w") as tar:
        for name in download.JARS:
            tar.add(real_folder / name, f"{download._ENGINE}/{name}")
    (path := tmp_path / "engine.tar").write_bytes(contents.getvalue())
    monkeypatch.setattr(download, "ARCHIVE_URL", path.as_uri())
    monkeypatch.setattr(download, "_ARCHIVE_SHA256", hashlib.sha256(contents.getvalue()).hexdigest())
    monkeypatch.setattr(download.platformdirs, "user_cache_path", lambda name: tmp_path / "cache" / name)
    monkeypatch.delenv(download.SETTING, raising=False)
    return path


def test_the_engine_is_fetched_once_and_later_damage_is_noticed(archive):
    folder = download.engine_folder()
    archive.unlink()
    assert download.engine_folder() == folder
    (folder / "microrts.jar").write_bytes(b"")
    with pytest.raises(InputError, match="Delete that folder"):
        download.engine_folder()


def test_a_damaged_download_leaves_nothing(archive, tmp_path):
    archive.write_bytes(archive.read_bytes()[:1000])
    with pytest.raises(InputError, match=r"damaged.*Try again"):
        download.engine_folder()
    assert not (tmp_path / "cache").exists()


def test_with_no_network_the_message_gives_the_setting_and_the_setting_works(archive, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(download, "ARCHIVE_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}/")
        with pytest.raises(InputError, match=r"Check the network.*SB3_EXT_MICRORTS"):
            download.engine_folder()
        monkeypatch.setenv(download.SETTING, str(archive))
        assert (download.engine_folder() / "microrts.jar").is_file()


def test_the_setting_takes_an_unpacked_copy(real_folder, tmp_path, monkeypatch):
    monkeypatch.setenv(download.SETTING, str(tmp_path))
    with pytest.raises(InputError, match=r"not gym-microrts-0\.6\.0"):
        download.engine_folder()
    shutil.copytree(real_folder, tmp_path / "a/b")
    assert download.engine_folder() == (tmp_path / "a/b").resolve()


def test_no_jpype_and_no_java_each_name_the_fix(python):
    assert 'pip install "sb3_ext[microrts]"' in python(
        "-c", f"import sys; sys.modules['jpype'] = None; {MAKE}", succeeds=False
    )
    nowhere = "import jpype._jvmfinder as f; f.JVMFinder.find_libjvm = lambda *_: None"
    assert "apt install default-jre-headless" in python("-c", f"{nowhere}; {MAKE}", succeeds=False)
