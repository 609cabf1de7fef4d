"""Train with MindSpore: python mindspore_training.py DATA_SET

A GeneratorDataset is also what feeds an Ascend device. Leave the batching and the sharding to pixfeed.
"""

import sys

import mindspore
from mindspore import nn

import pixfeed as pf

options = {"batch_size": 8, "shuffle": True, "drop_last": True, "label_dtype": "int32", "fields": ("image", "label")}
loader = pf.Loader(sys.argv[1], pf.recipes.imagenet_eval(32), **options)
dataset = mindspore.dataset.GeneratorDataset(loader, ["image", "label"], shuffle=False)

network = nn.SequentialCell(nn.Flatten(), nn.Dense(3 * 32 * 32, len(loader.source.classes)))
model = mindspore.train.Model(network, nn.CrossEntropyLoss(), nn.SGD(network.trainable_params(), 0.001))
model.train(3, dataset, callbacks=mindspore.train.LossMonitor(len(loader)))
