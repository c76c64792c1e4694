import os
import re
import subprocess
import sys


def test_the_demo_shows_a_gang_waiting_then_starting_whole(tmp_path):
    users_kubeconfig = tmp_path / "kubeconfig"
    users_kubeconfig.write_text("reading this would fail: [")
    demo = subprocess.run(
        [sys.executable, "-m", "phalanx", "demo"],
        cwd=tmp_path,
        env=os.environ | {"KUBECONFIG": str(users_kubeconfig), "COLUMNS": "300"},
        capture_output=True,
        text=True,
    )

    assert demo.returncode == 0, demo.stdout + demo.stderr
    while_waiting, afterwards = demo.stdout.split("`pretrain` finishes")
    assert re.search(r"sweep .* Unschedulable: .*Insufficient nvidia.com/gpu", while_waiting)
    assert not re.search(r"sweep-\d on", while_waiting)
    assert len(re.findall(r"sweep-\d on gpu-\d", afterwards)) == 4
    assert users_kubeconfig.read_text() == "reading this would fail: ["
