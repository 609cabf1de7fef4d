"""The package as a whole, mostly in processes of its own."""

import os

import pytest
from helpers import run_python
from llvmlite import binding

DIGEST = """
    import hashlib, sys, numpy as np, pixfeed as pf
    steps = pf.recipes.imagenet_train(40)
    loader = pf.Loader(sys.argv[1], steps, batch_size=8, shuffle=True, seed=0, repeat=2, cache="index")
    digest = hashlib.sha256(b"".join(batch["image"].tobytes() for batch in loader))
    digest.update(pf.Pipeline(pf.ToDtype("float16", scale=True))(loader.source[1]["image"]))
    rng = np.random.default_rng(0)
    for seed in range(600):
        image = rng.integers(0, 256, (rng.integers(1, 30), rng.integers(4, 400), rng.integers(1, 6)), np.uint8)
        size, kind = (int(rng.integers(1, 30)), int(rng.integers(1, 300))), ("nearest", "bilinear", "bicubic")[seed % 3]
        resize = pf.RandomResizedCrop(size, (0.5, 1), (1, 50), kind, antialias=seed % 4 > 0)
        digest.update(pf.Pipeline([pf.RandomHorizontalFlip(), resize, pf.RandomHorizontalFlip()])(image, seed))
    digest.update(pf.Pipeline(pf.Grayscale())(rng.integers(0, 256, (99, 99, 3), np.uint8)))
    print(digest.hexdigest())
"""


def test_import_is_light_and_offline():
    program = """
        import sys
        sys.addaudithook(lambda event, _: event.startswith("socket.") and sys.exit("a socket was used"))
        import pixfeed as pf
        pf.recipes.cifar()
        print(sorted({"numba", "llvmlite", "torch"} & set(sys.modules)))
    """
    assert run_python(program) == "[]\n"


def test_windows_is_pointed_to_wsl():
    program = """
        import os, sys
        sys.platform = "win32"
        sys.modules["fcntl"] = None
        del os.register_at_fork
        try:
            import pixfeed
        except ImportError as error:
            print(error)
    """
    assert "Install it in WSL" in run_python(program)


@pytest.mark.sweep
def test_portable_vector_code_gives_the_same_bytes(folder, tmp_path):
    """Without AVX2 the kernels take the path that Arm takes. A second run finds them all on disk."""
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert run_python(DIGEST, folder, env=generic) == run_python(DIGEST, folder)
    compiled = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nbc")}
    run_python(DIGEST, folder, env=generic)
    assert compiled
    assert compiled == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nbc")}


@pytest.mark.skipif(not binding.get_host_cpu_features().get("avx512bw"), reason="the other tests run this form")
@pytest.mark.sweep
def test_avx2_gives_what_avx512_gives(folder, tmp_path):
    older = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+bmi2", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert run_python(DIGEST, folder, env=os.environ | older) == run_python(DIGEST, folder)


def test_a_child_that_is_forked_while_a_thread_computes_a_cached_value_can_compute_it_too():
    program = """
        import os, signal, threading
        from pixfeed.support.fork_safety import cached_property

        started = threading.Event()

        class Slow:
            @cached_property
            def value(self):
                if threading.current_thread() is not threading.main_thread():
                    started.set()
                    threading.Event().wait()
                return 7

        threading.Thread(target=lambda: Slow().value, daemon=True).start()
        started.wait()
        if os.fork() == 0:
            signal.alarm(20)
            print(Slow().value)
        else:
            os.wait()
    """
    assert run_python(program).split() == ["7"]


def test_exit_and_fork_in_mid_pass(folder):
    program = """
        import os, sys, pixfeed as pf
        loader = pf.Loader(sys.argv[1], pf.recipes.imagenet_train(), batch_size=4, repeat=3)
        batches = iter(loader)
        next(batches)
        if os.fork() == 0:
            print(len(list(loader)))
            sys.exit()
        os.wait()
        print(len(next(batches)["index"]))
    """
    assert run_python(program, folder).split() == ["24", "4"]
