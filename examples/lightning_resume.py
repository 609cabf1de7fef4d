"""Train with Lightning, and carry on from its checkpoint: python lightning_resume.py DATA_SET STEPS [DEVICES]

Lightning saves and restores any loader that has `state_dict`, and adds its own sampler only to a torch DataLoader.
"""

import sys
from pathlib import Path

import lightning
import torch
from torch import nn

import pixfeed as pf

CHECKPOINT = Path("last.ckpt")


class Classifier(lightning.LightningModule):
    def __init__(self, source):
        super().__init__()
        self.source, self.model = source, nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, len(source.classes)))

    def train_dataloader(self):  # Lightning calls this once the processes have met
        steps = pf.recipes.imagenet_train(32)
        return pf.Loader(self.source, steps, batch_size=4, shuffle=True, distributed=True, to="torch")

    def training_step(self, batch):
        print(f"step {self.global_step} rank {self.global_rank}: {batch['index'].tolist()}\n", end="", flush=True)
        return nn.functional.cross_entropy(self.model(batch["image"]), batch["label"])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.001)


lightning.seed_everything(0, verbose=False)  # the loader draws its seed from this, and a checkpoint keeps that
saving = lightning.pytorch.callbacks.ModelCheckpoint(".", "last", every_n_train_steps=1, enable_version_counter=False)
trainer = lightning.Trainer(
    max_steps=int(sys.argv[2]),
    devices=int(sys.argv[3]) if sys.argv[3:] else 1,
    callbacks=saving,
    logger=False,
    enable_progress_bar=False,
)
trainer.fit(Classifier(pf.open(sys.argv[1])), ckpt_path=CHECKPOINT if CHECKPOINT.exists() else None)
