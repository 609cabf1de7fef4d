"""Leaving loops and programs early, and running where the system refuses things."""

import gc
import os
import resource
import threading
import weakref

import numpy as np
import pytest
from helpers import end_other_loaders, run_python

import pixfeed as pf

SOURCE = pf.Arrays(np.zeros((64, 8, 8, 3), np.uint8))


@pytest.mark.parametrize("steps", [[pf.RandomCrop(4)], [pf.Map(lambda sample, rng: sample), pf.MixUp(num_classes=2)]])
def test_leaving_a_loop_early_leaves_no_cycle(steps):
    def leave_early():
        with pf.Loader(SOURCE, steps, batch_size=4, threads=2) as loader:
            for _ in range(20):
                for _ in zip(range(2), loader, strict=False):
                    pass
        return weakref.ref(loader)

    leave_early()  # compiling makes cycles of its own
    end_other_loaders()
    gc.disable()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        assert leave_early()() is None
        gc.collect()
        assert [type(item) for item in gc.garbage if type(item).__module__.startswith("pixfeed")] == []
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
        gc.enable()


@pytest.mark.parametrize("work", ["pipeline(data)", "list(pf.Loader([data] * 8, pipeline.steps, batch_size=4))"])
def test_the_program_ends_cleanly_round_busy_daemon_threads(work):
    program = f"""
        import io, threading, time, numpy as np, pixfeed as pf
        from PIL import Image
        noise = np.random.default_rng(0).integers(0, 256, (1500, 1500, 3), np.uint8)
        Image.fromarray(noise).save(file := io.BytesIO(), "JPEG")
        pipeline, data = pf.Pipeline(pf.Resize(224)), file.getvalue()
        def work():
            while True:
                {work}
        {work}
        for _ in range(4):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.3)
        print("done")
    """
    assert [run_python(program) for _ in range(2)] == ["done\n"] * 2


def test_the_end_does_not_wait_for_prefetching():
    program = """
        import time, numpy as np, pixfeed as pf
        class Remote:
            def __len__(self):
                return 10_000
            def __getitem__(self, index):
                print("late" * is_over, flush=True)
                time.sleep(0.3 if is_over else 0.002)
                return np.zeros((8, 8, 3), np.uint8)
        is_over = False
        batches = iter(pf.Loader(Remote(), batch_size=500, threads=2))
        next(batches)
        is_over = True
    """
    assert run_python(program).count("late") < 20


def test_training_on_another_thread_outlives_the_main_one():
    program = """
        import threading, numpy as np, pixfeed as pf
        loader = pf.Loader(pf.Arrays(np.zeros((64, 8, 8, 3), np.uint8)), batch_size=8)
        loader.peek()
        def train():
            threading.main_thread().join()
            print(sum(len(list(loader)) for _ in range(3)))
        threading.Thread(target=train).start()
    """
    assert run_python(program) == "24\n"


def test_a_limit_on_threads_is_named_and_a_later_try_works(monkeypatch):
    start = threading.Thread.start

    def start_a_few(thread):
        if thread.name.endswith("-3"):
            raise RuntimeError("can't start new thread")
        start(thread)

    loader = pf.Loader(SOURCE, batch_size=8, threads=6)
    with monkeypatch.context() as limited:
        limited.setattr(threading.Thread, "start", start_a_few)
        with pytest.raises(RuntimeError, match=r"would not start another thread.*threads="):
            list(loader)
    assert len(list(loader)) == 8


DRAW = "from pixfeed.steps.randomness import Rng; import numpy; print(Rng(0, 0, 0, numpy.arange(1)).uniforms(1).item())"


def test_a_damaged_kernel_cache_is_compiled_again(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    expected = run_python(DRAW, env=environment)
    for pattern, damage in [("*.nbi", lambda _: b""), ("*.nbc", lambda data: data[:900] + bytes(400) + data[1300:])]:
        damaged = {path: damage(path.read_bytes()) for path in tmp_path.rglob(pattern)}
        for path, data in damaged.items():
            path.write_bytes(data)
        assert run_python(DRAW, env=environment) == expected
        assert any(path.read_bytes() != data for path, data in damaged.items())


def test_a_full_disk_costs_only_a_compile(tmp_path):
    no_room = f"import resource; resource.setrlimit({resource.RLIMIT_FSIZE}, (1000, 1000)); "
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    assert run_python(no_room + DRAW, env=environment) == run_python(DRAW)
