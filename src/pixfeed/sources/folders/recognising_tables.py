"""Tell whether a folder holds images with a table that describes them."""

from pixfeed.sources.survey import Opener, Survey


def recognise_table(survey: Survey) -> Opener | None:
    return None
