"""Many samples in one file: tars, Parquet files, LMDB databases and packs."""
