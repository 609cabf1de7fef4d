"""Fields that keep their values, such as labels and captions."""

from pixfeed.fields.kind import FieldKind, Movement
from pixfeed.fields.undeclared import refuse_geometry, refuse_per_object
from pixfeed.support.columns import Column


class Plain(FieldKind):
    """A field that is handed over as it came, whatever it looks like."""

    name = "plain"
    can_be_mixed = True


class Undeclared(Plain):
    """A field of which nothing is known. It is plain, unless it looks as if it should follow: then it is refused."""

    name = "undeclared"
    is_public = False

    def follow(self, name: str, column: Column, movement: Movement) -> None:
        images = movement.draft.original
        if movement.draft.moves_pixels:
            refuse_geometry(name, column, images.samples, images.height, images.width)
        if movement.objects:
            row = movement.objects.first_to_lose_objects()
            if row is not None:
                refuse_per_object(name, column, movement.objects.counts, int(images.samples[row]))


class FinishedMaps(FieldKind):
    """Maps that a step has drawn for the image as it then was."""

    name = "finished_maps"
    is_public = False

    def follow(self, name: str, column: Column, movement: Movement) -> None:
        if movement.draft.moves_pixels:
            raise movement.draft.original.error("its pose maps would not follow the later steps; put PoseTargets last")
