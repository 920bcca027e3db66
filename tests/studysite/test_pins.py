import tomllib

import pytest
from packaging.requirements import Requirement

from tests.sites import MANAGE_PY

PROJECT = tomllib.loads((MANAGE_PY.parent / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize(
    ("file", "extra"),
    [("requirements.txt", []), ("requirements-dev.txt", PROJECT["optional-dependencies"]["dev"])],
)
def test_the_pins_follow_the_declared_dependencies(file, extra):
    lines = (MANAGE_PY.parent / file).read_text().splitlines()
    pins = [line.split()[0].split("==") for line in lines if not line.startswith("#")]
    for requirement in map(Requirement, PROJECT["dependencies"] + extra):
        versions = [version for name, version in pins if name == requirement.name.lower()]
        assert versions, f"{requirement.name} has no pin: run `make pins`"
        assert all(version in requirement.specifier for version in versions)
