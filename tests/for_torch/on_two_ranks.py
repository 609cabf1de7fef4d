"""Run under torchrun by test_frameworks.py: frameworks that take a loader apart. It ends with an error if one fails."""

import sys
from pathlib import Path

import lightning
import torch
import transformers
from accelerate import Accelerator
from lightning.pytorch.callbacks import ModelCheckpoint
from PIL import Image
from torch import distributed
from torch.utils.data import DataLoader
from torchvision import datasets
from torchvision import transforms as v1

import pixfeed as pf

FOLDER = sys.argv[1]
FIXED = v1.Compose([v1.Resize((8, 8)), v1.ToTensor()])
PILLOWS_RESIZE = Image.Image.resize


class WithIndex(datasets.ImageFolder):
    def __getitem__(self, index):
        return super().__getitem__(index)[0], index


def resizes_by_pillow():
    """Counts those of this process from now on, to show that the short cut is taken."""
    calls = []
    Image.Image.resize = lambda *arguments: calls.append(1) or PILLOWS_RESIZE(*arguments)
    return calls


def with_accelerate(accelerator):
    def epochs(kind, num_workers):
        torch.manual_seed(0)
        loader = accelerator.prepare(kind(WithIndex(FOLDER, FIXED), 4, shuffle=True, num_workers=num_workers))
        calls = resizes_by_pillow()
        images, indices = zip(*(accelerator.gather_for_metrics(batch) for batch in loader), strict=True)
        rest = [batch[1] for batch in accelerator.skip_first_batches(loader, 2)]
        return torch.cat(images), torch.cat(indices), len(rest), len(calls)

    for num_workers in (0, 1):
        images, indices, rest, calls = epochs(pf.DataLoader, num_workers)
        their_images, their_indices, their_rest, _ = epochs(DataLoader, num_workers)
        assert sorted(indices.tolist()) == list(range(30))
        assert (indices.tolist(), rest, calls) == (their_indices.tolist(), their_rest, 0)
        torch.testing.assert_close(images, their_images, atol=1.01 / 255, rtol=0)

    source = pf.open(FOLDER).subset(slice(21))
    loader = accelerator.prepare(pf.Loader(source, FIXED, batch_size=4, distributed=True, pad_last=True, to="torch"))
    gathered = [accelerator.gather_for_metrics((batch["index"], batch["is_padding"])) for batch in loader]
    assert torch.cat([index[~is_padding] for index, is_padding in gathered]).tolist() == list(range(21))


class Linear(torch.nn.Linear):
    def forward(self, pixel_values, labels):
        logits = super().forward(pixel_values.flatten(1))
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}


def with_trainer():
    dataset = pf.TorchDataset(FOLDER, FIXED, fields={"pixel_values": "image", "labels": "label"})
    arguments = transformers.TrainingArguments(
        "trainer", per_device_train_batch_size=4, num_train_epochs=2, use_cpu=True, report_to=[], save_strategy="no"
    )
    trainer = transformers.Trainer(Linear(192, 3), arguments, train_dataset=dataset)
    assert trainer.train().global_step == 8
    prediction = trainer.predict(dataset)
    assert prediction.label_ids.tolist() == dataset.source.labels().tolist()


class Recorder(lightning.LightningModule):
    def __init__(self, make_loader):
        super().__init__()
        self.weight = torch.nn.Linear(1, 1)
        self.make_loader = make_loader
        self.seen = {}

    def train_dataloader(self):
        return self.make_loader()

    def training_step(self, batch):
        self.seen.setdefault(self.current_epoch, []).extend(batch[1].tolist())
        return self.weight(batch[0].mean()[None]).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fitted(make_loader, epochs, checkpoint=None, made_outside=False, **options):
    lightning.seed_everything(0, verbose=False)
    model = Recorder(make_loader)
    saving = ModelCheckpoint("lightning", "{epoch}", save_top_k=-1, enable_version_counter=False)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(max_epochs=epochs, accelerator="cpu", devices=2, callbacks=saving, **quiet, **options)
    trainer.fit(model, make_loader() if made_outside else None, ckpt_path=checkpoint)
    return model.seen


def with_lightning():
    dataset = WithIndex(FOLDER, FIXED)
    expected = fitted(lambda: DataLoader(dataset, 4, shuffle=True), 3)
    checkpoint = Path("lightning/epoch=0.ckpt")

    def ours():
        return pf.DataLoader(dataset, 4, shuffle=True, num_workers=1, threads=1)

    assert fitted(ours, 3) == fitted(ours, 3, made_outside=True) == expected
    assert fitted(ours, 3, checkpoint) == {epoch: expected[epoch] for epoch in (1, 2)}

    def loader():
        options = {"shuffle": True, "seed": 0, "distributed": True, "to": "torch", "fields": ("image", "index")}
        return pf.Loader(FOLDER, FIXED, batch_size=4, **options)

    whole = fitted(loader, 3)
    assert whole[0] != whole[1] != whole[2]
    assert fitted(loader, 3, checkpoint) == {epoch: whole[epoch] for epoch in (1, 2)}
    assert fitted(loader, 3, reload_dataloaders_every_n_epochs=1) == whole
    by_rank = [None, None]
    distributed.all_gather_object(by_rank, whole[2])
    assert sorted(by_rank[0] + by_rank[1]) == list(range(30))


with_accelerate(Accelerator(cpu=True))
with_trainer()
with_lightning()
print("all frameworks passed")
