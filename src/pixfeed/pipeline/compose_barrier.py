"""For samples whose boxes or keypoints are in the form that a Compose takes: call it on each, with keywords."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from pixfeed.decoders.given_images import plain_image
from pixfeed.fields.schema import Schema
from pixfeed.fields.typed import as_typed
from pixfeed.pipeline.compose_call import ComposeCall
from pixfeed.steps.barriers.base import Barrier, Batch
from pixfeed.support.phases import Phases
from pixfeed.translation.albumentations.targets import as_read


@dataclass(frozen=True)
class CalledWithKeywords(Barrier):
    """It stands for all the `transforms`. The fields named in `targets` are the call's to move, and no plan's."""

    transforms: tuple[Any, ...]
    targets: tuple[str, ...]
    call: ComposeCall = field(compare=False)

    reshapes = True
    runs_user_code = True

    def __str__(self) -> str:
        return f"Compose, called with {', '.join(('image', *self.targets))}"

    @property
    def notes(self) -> list[str]:
        return ["it is fused for one sample at a time. With boxes, as x1, y1, x2, y2, the decoding would fuse too"]

    @property
    def user_functions(self) -> tuple[Callable[[Any], Any], ...]:
        return (self,)

    def adjust(self, schema: Schema) -> Schema:
        tables = [name for name in self.targets if not schema.kind(name).is_raster]
        return replace(schema, declared={**dict.fromkeys(tables, "plain"), **schema.declared})

    def __call__(self, keywords: dict[str, Any]) -> dict[str, Any]:
        channels = keywords["image"].shape[-1]
        answer = self.call.for_sample(keywords | {"image": as_read(keywords["image"])})
        image = plain_image(answer["image"], channels=channels)
        return {"image": image} | {name: as_typed(answer[name]) for name in self.targets if name in answer}

    def run(self, batch: Batch) -> Phases[None]:
        names = [name for name in ("image", *self.targets) if name in batch.fields]
        samples = [{name: batch.fields[name][row] for name in names} for row in batch.rows]
        answers = yield from batch.call_each(self, samples)
        batch.fields |= {name: [answer[name] for answer in answers] for name in names}
