"""Train with DistributedDataParallel: torchrun --nproc-per-node 2 ddp.py DATA_SET"""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn

import pixfeed as pf

device = f"cuda:{os.environ['LOCAL_RANK']}" if torch.cuda.device_count() >= int(os.environ["WORLD_SIZE"]) else "cpu"
dist.init_process_group("gloo" if device == "cpu" else "nccl")

# No DistributedSampler and no set_epoch: the loader shards, and every pass has a new order.
options = {"batch_size": 4, "shuffle": True, "distributed": True, "to": "torch", "fields": ("image", "label")}
loader = pf.Loader(sys.argv[1], pf.recipes.imagenet_train(32), **options)

model = nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, len(loader.source.classes))).to(device)
model = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters(), 0.001)

for epoch in range(2):
    seen = torch.zeros((), dtype=torch.int64, device=device)
    for images, labels in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images.to(device)), labels.to(device)).backward()
        optimizer.step()
        seen += len(labels)
    dist.all_reduce(seen)
    if loader.rank == 0:
        print(f"epoch {epoch}: all ranks together saw {seen} of {len(loader.source)} samples")

dist.destroy_process_group()
