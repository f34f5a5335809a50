import os
import re
import subprocess
import sys
from pathlib import Path

from support import ROOT, cli

import rlsim


def python(*words, env):
    done = subprocess.run([sys.executable, *words], env=os.environ | env, capture_output=True, encoding="utf-8")
    assert done.returncode == 0 and "interpreted" not in done.stderr, done.stdout + done.stderr


def late_return(path):
    recording = rlsim.open(path)
    return sum(recording.episodes(run)["total_reward"][-100:].mean() for run in range(20)) / 20


def test_the_tutorial_runs_as_written(pip_install):
    env, text = {}, (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python" and block.startswith("# "):
            Path(block[2:].splitlines()[0]).write_text(block)
        elif language == "python":
            python("-c", block, env=env)
        for program, rest in (line.split(" ", 1) for line in block.splitlines() if language == "sh"):
            if program == "pip":
                env = pip_install(rest.removeprefix("install -e "))
            elif program == "pytest":
                python("-m", "pytest", rest, env=env)
            else:
                done = cli(rest, env=env, status=int(rest.startswith("diff")))
                assert "runs interpreted" not in done.stdout + done.stderr
    assert rlsim.open("greedy.h5").episodes()["total_reward"].tolist() == [-13]
    assert late_return("q.h5") < late_return("sarsa.h5") < late_return("softmax.h5")


def test_the_first_plugin_of_the_reference_keeps_the_contract():
    text = (ROOT / "docs/plugins.md").read_text(encoding="utf-8")
    Path("coin.py").write_text(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1])
    report = rlsim.check("coin.py", interpret=True)
    assert report, report
