"""Run the guides' programs, and put the pictures that they draw beside them: python make_pictures.py"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

GUIDES = Path(__file__).parent
TWO_RANKS = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def write_sample_data(folder):
    subprocess.run([sys.executable, GUIDES / "sample_data.py"], cwd=folder, check=True)


def run_guide(page, folder):
    """Run a guide's program as its reader would, in a folder that has the sample data."""
    text = page.read_text()
    [program] = re.findall(r"```python\n(.*?)```", text, re.S)
    (folder / "program.py").write_text(program)
    launcher = TWO_RANKS if "torchrun" in text else []
    subprocess.run([sys.executable, *launcher, "program.py"], cwd=folder, env=os.environ | LOOPBACK, check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        write_sample_data(name)
        for guide in sorted(GUIDES.glob("*.md")):
            run_guide(guide, Path(name))
        for picture in Path(name).glob("*.jpg"):
            shutil.copy(picture, GUIDES)
