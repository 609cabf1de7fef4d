"""On a real Ray, which listens only on loopback and reports nothing."""

import json
import os

from helpers import run_python

PROGRAM = """
    import json, os, sys
    from pathlib import Path
    import numpy as np, ray, pixfeed as pf, pixfeed.tools.statistics

    folder, out = sys.argv[1], Path(sys.argv[2])

    class Deadly(pf.ImageFolder):
        def locate(self, indices):
            if os.getpid() != self.driver and not self.mark.exists():
                self.mark.touch()
                os.kill(os.getpid(), 9)
            return super().locate(indices)

    ray.init("local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1", object_store_memory=10**8)
    source = Deadly(folder)
    source.driver, source.mark = os.getpid(), out / "killed while packing"
    packs = [pf.pack(source, out / engine, engine=engine, shard_bytes=20_000) for engine in ("ray", "threads")]
    files = [{file.name: file.read_bytes() for file in pack.path.iterdir()} for pack in packs]
    print("pack", files[0] == files[1], len(files[0]) > 3, source.mark.exists())

    source.mark, pixfeed.tools.statistics._TASK = out / "killed while measuring", 256
    many, steps = source.subset(np.arange(700) % 30), pf.RandomCrop(20)
    print("stats", pf.stats(many, steps, engine="ray") == pf.stats(many, steps), source.mark.exists())
    try:
        pf.stats(pf.Files([out / "gone.jpg"]), engine="ray")
    except pf.SampleError as error:
        print("error", error.index)

    url, options = sys.argv[3], json.loads(sys.argv[4])
    remote = pf.pack(url, f"{url}/.pack", engine="ray", shard_bytes=50_000, storage_options=options)
    measured = [pf.stats(path, engine="ray", storage_options=options) for path in (remote, url)]
    print("remote", measured == [pf.stats(folder)] * 2)

    pipeline = pf.Pipeline(pf.recipes.imagenet_eval(16))
    rows = ray.data.from_items([{"image": source.name(n), "n": n} for n in range(6)])
    rows = rows.map_batches(pipeline.batch).take_all()
    print("data", [np.array_equal(row["image"], pipeline(source.name(row["n"]))) for row in rows] == [True] * 6)
    ray.shutdown()
"""


def test_ray_gives_what_threads_give_even_when_a_worker_is_killed(folder, s3, tmp_path):
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # the second means loopback only
    lines = run_python(
        PROGRAM, folder, tmp_path, s3.upload(folder), json.dumps(s3.options), env=os.environ | quiet
    ).splitlines()
    expected = ["pack True True True", "stats True True", "error 0", "remote True", "data True"]
    assert [line for line in lines if line.split(" ")[0] in ("pack", "stats", "error", "remote", "data")] == expected
