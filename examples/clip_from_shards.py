"""Train a small CLIP from shards of images and captions, and carry on after an interruption.

    python clip_from_shards.py "s3://bucket/cc3m/{00000..00331}.tar" --samples 2900000
    torchrun --nproc-per-node 8 clip_from_shards.py ...

Each sample needs a .txt member, as img2dataset writes it. The tokenizer comes with open_clip, so nothing is downloaded.
"""

import argparse
import os
from pathlib import Path

import open_clip
import torch
import torch.distributed as dist

import pixfeed as pf

SIZE = 64
CHECKPOINT = Path("clip.pt")

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("shards")
parser.add_argument("--samples", type=int, help="in an epoch; by default, all")
parser.add_argument("--batch-size", type=int, default=32)
parser.add_argument("--steps", type=int, default=1000)
parser.add_argument("--save-every", type=int, default=100)
arguments = parser.parse_args()

torch.manual_seed(0)  # for the loader too
device = f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu"
if "WORLD_SIZE" in os.environ:
    dist.init_process_group("gloo" if device == "cpu" else "nccl")

loader = pf.Loader(
    pf.Stream(arguments.shards, arguments.samples),
    [
        pf.RandomResizedCrop(SIZE, scale=(0.9, 1.0), interpolation="bicubic"),
        pf.Normalize(open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD),
    ],
    batch_size=arguments.batch_size,
    shuffle=True,
    drop_last=True,  # the loss gathers equal batches from all ranks
    repeat=None,
    distributed=True,
    fields=("image", "txt"),
    to="torch",
    on_error="replace",  # a set from the web has some bad files
)
tokenize = open_clip.SimpleTokenizer()

vision = {"image_size": SIZE, "patch_size": 16, "width": 64, "layers": 2}
clip = open_clip.CLIP(64, vision, {"width": 64, "heads": 1, "layers": 2}).to(device)
model = torch.nn.parallel.DistributedDataParallel(clip) if dist.is_initialized() else clip
contrastive_loss = open_clip.ClipLoss(gather_with_grad=True, rank=loader.rank, world_size=loader.world_size)
optimizer = torch.optim.AdamW(model.parameters(), 5e-4)

done = 0
if CHECKPOINT.exists():
    checkpoint = torch.load(CHECKPOINT, map_location=device)
    clip.load_state_dict(checkpoint["model"])
    optimizer.load_state_dict(checkpoint["optimizer"])
    loader.load_state_dict(checkpoint["loader"])
    done = checkpoint["step"]

for step, (images, captions) in zip(range(done + 1, arguments.steps + 1), loader, strict=False):
    loss = contrastive_loss(*model(images.to(device), tokenize(captions).to(device)))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if loader.rank == 0:
        print(f"step {step}: loss {loss.item():.6f}")
    if loader.rank == 0 and step % arguments.save_every == 0:
        states = {"model": clip.state_dict(), "optimizer": optimizer.state_dict(), "loader": loader.state_dict()}
        torch.save({"step": step, **states}, CHECKPOINT.with_suffix(".new"))
        CHECKPOINT.with_suffix(".new").replace(CHECKPOINT)

if dist.is_initialized():
    dist.destroy_process_group()
