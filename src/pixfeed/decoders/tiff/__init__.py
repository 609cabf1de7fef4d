"""TIFF and GeoTIFF with any bands, by the window: tifffile parses the tags, and imagecodecs decompresses."""
