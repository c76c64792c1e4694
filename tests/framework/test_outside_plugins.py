"""The example package, the manual's code, and discovery through entry points."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from phalanx import framework, model
from phalanx.config import ConfigError
from phalanx.framework import Depends, Point
from phalanx.framework.registry import Registry
from phalanx.testing import Harness

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "plugin"
MANUAL = (ROOT / "docs" / "plugins.md").read_text()


def install(site, name, plugins):
    """Leaves in a folder the metadata that an installer would."""
    info = site / f"{name.replace('-', '_')}-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    lines = ["[phalanx.plugins]", *(f"{plugin} = {target}" for plugin, target in plugins.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))


def test_the_example_passes_its_own_tests_once_installed(tmp_path):
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    install(tmp_path, project["name"], project["entry-points"]["phalanx.plugins"])
    result = subprocess.run(
        [sys.executable, "-B", "-m", "pytest", "-p", "no:cacheprovider"],
        cwd=EXAMPLE,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("name", "target", "complaint"),
    [
        ("Mine", "no_such_module:Mine", "could not be loaded from no_such_module:Mine"),
        ("Mine", "json:loads", "is not a subclass of phalanx.framework.Plugin"),
        ("NodePorts", "json:loads", "several installed packages define plugin NodePorts"),
    ],
)
def test_a_bad_entry_point_matters_only_to_a_profile_that_names_it(
    tmp_path, monkeypatch, name, target, complaint
):
    install(tmp_path, "broken", {name: target})
    monkeypatch.syspath_prepend(tmp_path)
    Harness(plugins=["NodeName"])
    with pytest.raises(ConfigError, match=complaint):
        Harness(plugins=[name])


def test_the_manuals_examples_run():
    examples = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    assert examples
    scope = {"__name__": __name__}
    for example in examples:
        exec(example, scope)


def test_the_manual_names_every_plugin_dependency_extension_point_handle_member_and_export():
    built_in = [
        name for name, plugin in Registry().items() if plugin.__module__.startswith("phalanx_plugins")
    ]
    members = [name for name in dir(Harness().handle) if not name.startswith("_")]
    wanted = [
        *built_in,
        *members,
        *(each.name for each in Depends),
        *(f"{p[0].upper()}{p[1:]}" for p in Point),
    ]
    assert [name for name in wanted if not re.search(rf"\b{name}(Plugin)?\b", MANUAL)] == []
    listed = set(re.findall(r"`(\w+)`", MANUAL.partition("## Public names")[2].partition("\n## ")[0]))
    listed |= {f"{p[0].upper()}{p[1:]}Plugin" for p in Point}
    assert {*framework.__all__, *model.__all__} - listed == set()
