import multiprocessing
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import photo_like, save_jpeg
from servers import S3Server, WebServer, look_nowhere_else

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks PyPI for its newest version
if sys.platform == "linux":
    multiprocessing.set_start_method("fork", force=True)  # for the tests' lambdas; it is the default up to Python 3.13
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this when it is imported


@pytest.fixture(scope="session")
def real_data():
    """Real photos and odd files, which may not be redistributed. docs/contributing.md lists what the folder holds."""
    if "PIXFEED_TEST_DATA" not in os.environ:
        pytest.skip("PIXFEED_TEST_DATA is not set")
    return Path(os.environ["PIXFEED_TEST_DATA"])


@pytest.fixture(autouse=True)
def own_cache_folder(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(autouse=True)
def seeded_globals():
    """Loaders and pipelines with no seed of their own draw one from here."""
    torch.manual_seed(0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Thirty small images of different sizes in three classes: JPEGs of each sampling, and some for Pillow."""
    root, rng = tmp_path_factory.mktemp("folder"), np.random.default_rng(1)
    for number in range(30):
        image = photo_like(rng, *rng.integers(40, 130, 2))
        path = root / "abc"[number % 3] / f"{number:02}.jpg"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(
            save_jpeg(image, subsampling=number % 3, progressive=number % 7 == 0, orientation=number % 8 + 1)
        )
    return root


@pytest.fixture
def web(tmp_path):
    """A web server for the test's own folder."""
    with WebServer(tmp_path) as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    with pytest.MonkeyPatch.context() as monkeypatch:
        look_nowhere_else(monkeypatch)
        server = S3Server()
        yield server
        server.stop()


def pytest_runtest_setup(item):
    """Skip a test whose `reference` library is too old. Pillow 13, for one, rounds otherwise than 12 did."""
    for marker in item.iter_markers("reference"):
        pytest.importorskip(*marker.args)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Triton is only for Linux. Elsewhere, skip any test that gets as far as asking for a GPU."""
    try:
        return (yield)
    except ImportError as error:
        if isinstance(error.__cause__, ModuleNotFoundError) and error.__cause__.name == "triton":
            pytest.skip("Triton is not installed")
        raise
