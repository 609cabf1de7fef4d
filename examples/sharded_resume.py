"""Shard a data set, and carry on after an interruption: torchrun --nproc-per-node 2 sharded_resume.py DATA_SET"""

import json
import sys
from pathlib import Path

import torch.distributed as dist

import pixfeed as pf

EPOCHS, CHECKPOINT = 2, Path("loader-state.json")

dist.init_process_group("gloo")
loader = pf.Loader(sys.argv[1], pf.recipes.imagenet_train(), batch_size=4, shuffle=True, distributed=True, to="torch")
if CHECKPOINT.exists():
    loader.load_state_dict(json.loads(CHECKPOINT.read_text()))
dist.barrier()  # every rank has read the checkpoint before it is written again

for epoch in range(loader.state_dict()["epoch"], EPOCHS):
    loader.set_epoch(epoch)
    for batch in loader:
        print(f"epoch {epoch} rank {loader.rank}: {batch['index'].tolist()}\n", end="", flush=True)
        dist.barrier()  # stands for the training step
        if loader.rank == 0:  # in real training, put the state in the model's checkpoint
            CHECKPOINT.with_suffix(".new").write_text(json.dumps(loader.state_dict()))
            CHECKPOINT.with_suffix(".new").replace(CHECKPOINT)

dist.destroy_process_group()
