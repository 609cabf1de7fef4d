"""Starting, stopping and tight quarters, in processes of their own. Time-outs are far above what things take."""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from caffe_writer import write_database
from helpers import JPEG, run_python, save_jpeg, write
from PIL import Image

import pixfeed as pf
from pixfeed.system import machine

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
ONE_HEAP = os.environ | {"MALLOC_ARENA_MAX": "1"}  # the ends of threads' own heaps cannot be trimmed
USAGE = """
        import ctypes, gc, os, sys, threading, time, numpy as np, pixfeed as pf
        def usage():
            for _ in range(600):  # an error's traceback holds its loader until the collector comes
                gc.collect()
                for thread in threading.enumerate()[1:2]:
                    thread.join(0.1)
                if threading.active_count() == 1:
                    break
            ctypes.CDLL(None).malloc_trim(0)  # freed memory that the allocator keeps is no leak, and varies
            pages = int(open("/proc/self/statm").read().split()[1])
            return threading.active_count(), len(os.listdir("/proc/self/fd")), pages * os.sysconf("SC_PAGE_SIZE") >> 20
"""


@pytest.mark.parametrize("consume", ["list(loader)", "with loader: list(loader)"])
def test_ctrl_c_is_one_interrupt_and_the_loader_lives_on(consume):
    program = f"""
        import signal, threading, time, numpy as np, pixfeed as pf
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts by ignoring it
        calls, interrupted = [], threading.Event()
        def slow(sample, rng):
            calls.append(sample["index"])
            if sample["index"] == 0 and not interrupted.is_set():
                signal.raise_signal(signal.SIGINT)  # to this thread, so that nothing wakes the consumer
            interrupted.wait(100)
            return sample
        loader = pf.Loader(pf.Arrays(np.zeros((4000, 2, 2), np.uint8)), pf.Map(slow), batch_size=2000, threads=1)
        try:
            {consume}
        except KeyboardInterrupt:
            interrupted.set()
        time.sleep(0.3)
        print(len(calls), len(list(loader)))
    """
    assert run_python(program, timeout=90).split() == ["1", "2"]


@on_linux
@pytest.mark.sweep
def test_a_thousand_endings_leave_nothing_behind(folder):
    program = """
        source = pf.open(sys.argv[1]) + pf.Files(["gone.jpg"], ["a"])
        def make(*steps):
            return pf.Loader(source, [pf.RandomResizedCrop(64), *steps], batch_size=6, threads=2)
        def left_early():
            for _ in make():
                break
        def two_at_once():
            loader = make()
            for _ in zip(range(2), loader, loader):
                pass
        def closed_in_mid_pass():
            with make() as loader:
                next(iter(loader))
        def failed(*steps):
            try:
                list(make(*steps))
            except pf.SampleError:
                return
            sys.exit("there was no error")
        endings = [left_early, two_at_once, closed_in_mid_pass, failed, lambda: failed(pf.Map(lambda s, _: 1 / 0))]
        for count in (200, 1000):
            for number in range(count):
                endings[number % 5]()
            print(*usage())
    """
    (threads, files, megabytes), after = (
        list(map(int, line.split())) for line in run_python(USAGE + program, folder, env=ONE_HEAP).splitlines()
    )
    assert after[:2] == [threads, files] == [1, files]
    assert after[2] <= megabytes + 20


def test_scratch_memory_shrinks_after_a_large_image():
    from pixfeed.backends.cpu.backend import _workspace

    def scratch_after(side, times):
        data = save_jpeg(np.zeros((side, side, 3), np.uint8))
        for _ in range(times):
            pf.decode(data)
        return max(buffer["capacity"].item() for buffer in _workspace._buffers)

    assert scratch_after(2000, 40) >= 3 * 2000**2
    assert scratch_after(20, 32) < 3e6


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's heaps are trimmed")
def test_memory_that_was_freed_on_a_worker_goes_back_between_passes():
    program = """
        import os, time, numpy as np, pixfeed as pf
        def megabytes():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20
        def hoard(sample, rng):
            if not kept:
                blocks = [b"x" * 50_000 for _ in range(4000)]
                kept.extend([megabytes(), blocks[::200], blocks[-1]])  # those keep the heap from shrinking by itself
            return sample
        kept, loader = [], pf.Loader(pf.Arrays(np.zeros((4, 8, 8, 3), np.uint8)), pf.Map(hoard), threads=1)
        for _ in range(100):
            list(loader)
            if megabytes() < kept[0] - 100:
                break
            time.sleep(0.1)
        print(kept[0] - megabytes())
    """
    assert int(run_python(program)) > 100


@pytest.mark.parametrize("name", ["pixfeed-planner", "pixfeed-worker"])
def test_ctrl_c_while_a_thread_starts_does_not_hang_the_exit(name):
    program = """
        import sys, threading, numpy as np, pixfeed as pf
        start, errors = threading.Thread.start, []
        def interrupted_start(thread):
            start(thread)
            if thread.name.startswith(sys.argv[1]) and threading.current_thread() is threading.main_thread():
                raise KeyboardInterrupt
        threading.Thread.start = interrupted_start
        loader = pf.Loader(pf.Arrays(np.zeros((4, 2, 2), np.uint8)), threads=1)
        try:
            list(loader)
        except KeyboardInterrupt as error:
            errors.append(error)
        print(len(errors))
    """
    assert run_python(program, name, timeout=90) == "1\n"


def test_the_threads_of_a_dropped_loader_end_without_the_collector(folder):
    program = """
        import gc, sys, threading, time, pixfeed as pf
        gc.disable()
        for _ in range(3):
            batches = iter(pf.Loader(sys.argv[1], pf.recipes.imagenet_train(), batch_size=4))
            next(batches)
            time.sleep(0.2)  # for its threads to fall idle
            del batches
        for thread in threading.enumerate()[1:]:
            thread.join(10)
        print(threading.active_count())
    """
    assert run_python(program, folder) == "1\n"


def test_two_iterators_make_two_whole_passes(folder):
    loader, again = (pf.Loader(folder, pf.RandomCrop(9), batch_size=4, shuffle=True, seed=0) for _ in range(2))
    both = [[batch["image"].tobytes() for batch in pair] for pair in zip(loader, loader, strict=True)]
    assert list(map(list, zip(*both, strict=True))) == [[batch["image"].tobytes() for batch in again] for _ in range(2)]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_children_carry_on_with_a_busy_loader(method, tmp_path):
    database = write_database(tmp_path / "db", [JPEG] * 40)
    script = tmp_path / "script.py"
    script.write_text("""
import multiprocessing, sys, pixfeed as pf
def count(loader):
    sys.exit(len(list(loader)))
if __name__ == "__main__":
    loader = pf.Loader(sys.argv[1], pf.recipes.imagenet_train(), batch_size=4)
    for _ in zip(range(3), loader):
        (child := multiprocessing.get_context(sys.argv[2]).Process(target=count, args=(loader,))).start()
        child.join()
        print(child.exitcode)
""")
    done = subprocess.run([sys.executable, script, database, method], capture_output=True, text=True, timeout=240)
    assert done.stdout.split() == ["10"] * 3, done.stderr


def copy_of_the_package(place):
    shutil.copytree(Path(pf.__file__).parent, place / "pixfeed", ignore=shutil.ignore_patterns("__pycache__"))
    return {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | {"PYTHONPATH": str(place)}


def test_nowhere_to_write():
    """Files stand where the cache folders would go, which stops even root."""
    with tempfile.TemporaryDirectory() as place:
        environment = copy_of_the_package(Path(place)) | {"HOME": os.devnull, "XDG_CACHE_HOME": os.devnull}
        for folder in list(Path(place).glob("pixfeed/**/__init__.py")):
            folder.with_name("__pycache__").touch()
        Image.new("L", (4, 4), 2).save(file := f"{place}/a.png")
        program = "import sys, pixfeed as pf; print(pf.Loader(sys.argv[1], rank=0, world_size=2).peek()['image'].sum())"
        assert run_python(program, file, env=environment) == "96\n"


def test_ranks_compile_at_once_and_an_edit_leaves_nothing_stale(tmp_path):
    environment = copy_of_the_package(tmp_path)
    program = "from pixfeed.steps.randomness import Rng; import numpy;"
    program += "print(Rng(0, 0, 0, numpy.arange(1)).uniforms(1).item())"
    with ThreadPoolExecutor(4) as ranks:
        [before] = set(ranks.map(lambda _: run_python(program, env=environment), range(4)))
    assert run_python(program, env=environment) == before
    helper = tmp_path / "pixfeed/native/bits.py"
    helper.write_text(helper.read_text().replace("0xBF58476D1CE4E5B9", "0xBF58476D1CE4E5BB"))
    assert run_python(program, env=environment) != before


def test_a_fork_waits_for_a_thread_that_is_compiling(tmp_path):
    program = """
        import os, threading, time, numpy as np
        from pixfeed.steps.randomness import Rng
        def draw():
            return Rng(0, 0, 0, np.arange(1)).uniforms(1).size
        threading.Thread(target=draw).start()
        time.sleep(0.1)
        if os.fork() == 0:
            os._exit(draw())
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_python(program, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, timeout=90) == "1\n"


@on_linux
def test_large_batches_use_no_shared_memory(folder):
    program = """
        source = pf.open(sys.argv[1]).subset(np.arange(512) % 30)
        loader = pf.Loader(source, pf.recipes.imagenet_train(), batch_size=256)
        print([(batch["image"].shape, "/dev/shm" in open("/proc/self/maps").read()) for batch in loader])
    """
    assert run_python(USAGE + program, folder) == f"{[((256, 3, 224, 224), False)] * 2}\n"


@on_linux
def test_millions_of_paths_cost_the_same_at_any_thread_count():
    program = """
        source = pf.Files((f"/data/{n}.jpg" for n in range(2_000_000)), np.zeros(2_000_000, np.int8))
        for threads in (1, 1, 16):
            with pf.Loader(source, batch_size=1000, shuffle=True, threads=threads, fields=("label",)) as loader:
                assert sum(len(labels) for labels, in loader) == len(source)
            print(usage()[2])
    """
    _, one, many = map(int, run_python(USAGE + program).split())
    assert many <= one + 20


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "50000 100000", "memory.max": "1000", "memory.stat": "anon 300\nfile 600", "self": "0::/"},
        {"job/cpu.max": "1 2", "job/step/cpu.max": "max 2", "job/memory.max": "700", "self": "0::/job/step"},
        {
            "cpu/cpu.cfs_quota_us": "1",
            "cpu/cpu.cfs_period_us": "1",
            "memory/memory.limit_in_bytes": "700",
            "self": "4:cpu,cpuacct:/docker/1\n3:memory:/docker/1",
        },
    ],
)
def test_a_containers_limits_set_the_defaults(files, folder, tmp_path, monkeypatch):
    write(
        tmp_path,
        {"proc/self/cgroup" if name == "self" else f"sys/fs/cgroup/{name}": text for name, text in files.items()},
    )
    monkeypatch.setattr(machine, "ROOT", tmp_path)
    loader = pf.Loader(folder, pf.CenterCrop(8), batch_size=30, cache="decoded")
    assert (machine.free_memory(), loader.threads, len(list(loader))) == (700, 1, 1)
    assert loader._runtime.caches.pixels.store.used <= 700 // 4


def test_the_core_has_only_permissive_licences():
    names, permissive = ["pixfeed"], re.compile(r"MIT|BSD|Apache")
    for name in names:
        facts = metadata.metadata(name)
        stated = [facts.get("License-Expression") or facts.get("License") or "", *facts.get_all("Classifier", ())]
        assert permissive.search(" ".join(line[:80] for line in stated)), name
        needed = [re.match(r"[\w-]+", line)[0] for line in metadata.requires(name) or () if ";" not in line]
        names += {*needed} - {*names}
    assert {"numpy", "numba", "llvmlite", "pillow"} <= {*names}
