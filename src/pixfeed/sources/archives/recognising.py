"""Tell whether a folder holds shards or databases."""

from pathlib import Path

from pixfeed.sources.archives.databases import DATABASE_SUFFIXES
from pixfeed.sources.archives.lmdb import Lmdb, LmdbRecords
from pixfeed.sources.archives.parquet import Parquet
from pixfeed.sources.archives.tar import TAR_SUFFIXES, Tar
from pixfeed.sources.options import construct
from pixfeed.sources.pose.cpm import CpmLmdb, holds_poses
from pixfeed.sources.survey import Opener, Survey


def recognise_shards(survey: Survey) -> Opener | None:
    """A folder that has shards or databases, and no images."""
    if survey.image_folders():
        return None
    if any(survey.files(".parquet")):
        return lambda **options: construct(Parquet, survey.root, options)
    if any(survey.files(*TAR_SUFFIXES)):
        return lambda **options: construct(Tar, survey.root, options)
    if database := next(survey.files(*DATABASE_SUFFIXES), None):
        return lambda **options: construct(source_for_database(database), survey.root, options)
    return None


def source_for_database(file: Path) -> type[LmdbRecords]:
    """The class that reads an LMDB database's kind of record."""
    return CpmLmdb if holds_poses(file) else Lmdb
