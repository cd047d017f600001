import configparser

from packaging.requirements import Requirement
from packaging.version import Version

from tests.conftest import ROOT


def versions(lines, operator):
    requirements = [Requirement(line) for line in lines if line and not line.startswith("#")]
    return {each.name: [Version(x.version) for x in each.specifier if x.operator == operator] for each in requirements}


def test_every_dependency_has_a_lower_bound_which_is_the_version_that_is_tested():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    declared = setup["options"]["install_requires"] + setup["options.extras_require"]["all"]
    lowest = (ROOT / "constraints-lowest.txt").read_text()
    assert versions(declared.splitlines(), ">=") == versions(lowest.splitlines(), "==")
