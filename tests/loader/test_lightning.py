"""A run under Lightning resumes exactly from any checkpoint, though it fetches ahead from a loader with no length."""

import tarfile

import pytest
import torch

import pixfeed as pf

lightning = pytest.importorskip("lightning")
pytestmark = [pytest.mark.sweep, pytest.mark.filterwarnings("ignore")]


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.seen = []

    def training_step(self, batch, _):
        self.seen.append(batch["image"].numpy().tobytes())
        return self.weight.sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


@pytest.mark.parametrize("when", ["every_n_train_steps", "every_n_epochs"])
@pytest.mark.parametrize("kind", ["stream", "endless", "sampler", "plain"])
def test_every_checkpoint_resumes(kind, when, folder, tmp_path):
    with tarfile.open(tmp_path / "shard.tar", "w") as tar:
        for path in sorted(folder.glob("*/*.jpg")):
            tar.add(path, path.name)
    source = pf.Stream(tmp_path / "shard.tar") if kind == "stream" else pf.open(folder)
    order = {"sampler": range(30)} if kind == "sampler" else {"shuffle": True}
    repeat = None if kind == "endless" else 1
    limits = {"max_epochs": 3, "limit_train_batches": 3 if kind == "endless" else None}
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}

    def fit(checkpoint=None, **options):
        model = Recorder()
        with pf.Loader(source, pf.RandomCrop(8), batch_size=10, seed=1, to="torch", repeat=repeat, **order) as loader:
            lightning.Trainer(accelerator="cpu", **limits, **quiet, **options).fit(model, loader, ckpt_path=checkpoint)
        return model.seen

    saver = lightning.pytorch.callbacks.ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **{when: 1})
    whole = fit(callbacks=[saver])
    assert len(set(whole)) == 9
    for step in range(1, 7) if when == "every_n_train_steps" else (3, 6):
        assert fit(tmp_path / f"step={step}.ckpt", enable_checkpointing=False) == whole[step:], step
