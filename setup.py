"""Adds two things that metadata cannot express: the start-up hook, and the recipes and agents inside the package."""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

HOOK = "sb3_ext_hook.pth"
SHIPPED_FOLDERS = ("hyperparams", "pretrained")


class BuildWithHook(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode:  # nothing of build_lib is installed, and those folders are found in the checkout
            root = Path(self.get_finalized_command("install").install_lib)
        else:
            root = Path(self.build_lib)
            for folder in SHIPPED_FOLDERS:
                self.copy_tree(folder, str(root / "sb3_ext" / folder))
        self.mkpath(str(root))
        self.copy_file(HOOK, str(root / HOOK))


setup(cmdclass={"build_py": BuildWithHook})
