"""Train with Paddle: python paddle_training.py DATA_SET"""

import sys

import paddle
from paddle import nn

import pixfeed as pf

loader = pf.Loader(sys.argv[1], pf.recipes.imagenet_eval(32), batch_size=8, shuffle=True, fields=("image", "label"))
model = nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, len(loader.source.classes)))
optimizer = paddle.optimizer.SGD(0.001, model.parameters())

for epoch in range(3):
    for batch in loader:
        images, labels = map(paddle.from_dlpack, batch)  # unlike to_tensor, it makes no copy
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
    print(f"epoch {epoch}: loss {loss.item():.3f}")
