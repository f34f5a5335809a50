"""Makes the pictures in this folder. Run it from anywhere: python docs/images/make.py"""

import tempfile
from pathlib import Path

import rlsim

HERE = Path(__file__).parent

with tempfile.TemporaryDirectory() as folder:
    trained, untrained = (
        rlsim.run("cartpole", policy, episodes=1000, runs=30, seed=0, out=Path(folder, f"{policy}.h5"))
        for policy in ("pg", "random")
    )
    rlsim.plot("learning", trained, untrained, size=(6, 3.2), out=HERE / "learning.png", force=True)
    rlsim.replay(trained, untrained, label=["trained", "random"], out=HERE / "cartpole.gif", force=True)
