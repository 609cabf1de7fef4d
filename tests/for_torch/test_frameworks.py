"""Lightning, Accelerate and Hugging Face's Trainer, each on two ranks over loopback."""

from pathlib import Path

import pytest
from helpers import torchrun


@pytest.mark.sweep
def test_frameworks_on_two_ranks(folder, tmp_path):
    done = torchrun(str(Path(__file__).with_name("on_two_ranks.py")), folder, cwd=tmp_path)
    assert done.stdout.count("all frameworks passed") == 2, done.stderr[-5000:]
