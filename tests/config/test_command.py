from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from phalanx.cli.main import app
from phalanx.config import load_config
from tests.config.documents import HEADER

EXAMPLES = Path(__file__).parents[2] / "examples" / "configs"


def run(*args):
    return CliRunner().invoke(app, ["config", *map(str, args)], catch_exceptions=False)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "config"


@pytest.mark.parametrize("output", ["yaml", "json"])
@pytest.mark.parametrize("example", ["bin-packing.yaml", "extender.yaml", "two-profiles.yaml"])
def test_what_is_printed_loads_back_to_the_same(path, example, output):
    result = run("--config", EXAMPLES / example, "-o", output)
    assert (result.exit_code, result.stderr) == (0, "")
    path.write_text(result.stdout)
    assert load_config(path) == load_config(EXAMPLES / example)
    assert run("--config", path, "-o", output).output == result.stdout


def test_defaults_are_filled_in_for_each_name():
    profiles = yaml.safe_load(run("--scheduler-name", "a", "--scheduler-name", "b").stdout)["profiles"]
    assert [profile["schedulerName"] for profile in profiles] == ["a", "b"]
    assert {"name": "Coscheduling", "args": {"permitWaitingTimeSeconds": 60}} in profiles[1]["pluginConfig"]


def test_notes_go_to_stderr(path):
    path.write_text(HEADER + "enableProfiling: true\n")
    result = run("--config", path)
    assert result.stdout == run().stdout
    assert result.stderr.startswith("Note: enableProfiling is ignored")


def test_secrets_are_not_printed(path):
    path.write_text(
        HEADER + "extenders: [{urlPrefix: 'https://me:hunter2@gpu.example/v1', "
        "tlsConfig: {keyData: c2VjcmV0, certData: Y2VydA==}}]"
    )
    result = run("--config", path)
    (extender,) = yaml.safe_load(result.stdout)["extenders"]
    assert (extender["urlPrefix"], extender["tlsConfig"]["certData"]) == (
        "https://gpu.example/v1",
        "Y2VydA==",
    )
    assert "c2VjcmV0" not in result.output
    assert "hunter2" not in result.output
    assert "keyData is secret" in result.stderr


def test_a_fault_is_one_line_and_exit_status_2(path):
    path.write_text(HEADER + "profile: []\n")
    result = run("--config", path)
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr == f"Error: {path}: profile: unknown field 'profile'; did you mean profiles?\n"
