"""Choose how some samples' mask files are read: natively and by the window, or whole by their numbering."""

from dataclasses import replace

import numpy as np

from pixfeed.decoders.decoding import AS_MASK
from pixfeed.decoders.dispatch import BY_NUMBER
from pixfeed.decoders.inputs import Inputs
from pixfeed.decoders.mask_values import as_stored
from pixfeed.errors import BadSample
from pixfeed.fields.layers import Layer, layer_of_files, opened_files, turned_sides
from pixfeed.fields.picture_files import PictureFiles

# Their formats keep exact values. A JPEG's must be judged all together, and Pillow reads JPEGs too.
_EXACT_DECODERS = [number for number, decoder in BY_NUMBER.items() if decoder.name in ("png", "tiff", "npy")]


def layer_of_masks(files: PictureFiles, inputs: Inputs) -> Layer:
    """Both ways give the same values, so it does not matter which samples come together. Raises BadSample."""
    images = inputs.images
    decoding = replace(AS_MASK, exif=inputs.decoding.exif)
    try:
        pictures = opened_files(files, images, decoding)
    except BadSample:  # they may only differ in their bands, and then this still gives their sizes
        pictures = opened_files(files, images, replace(decoding, mode="RGB"))
    own = pictures.inputs.images
    files = files.as_masks(own.dtype if own.channels == 1 else "uint8")
    layer = layer_of_files(files.column(len(own.height)), files, pictures, images)

    hold_class_numbers = files.numbering is as_stored and (own.channels, own.dtype) == (1, files.dtype)
    if hold_class_numbers and np.isin(pictures.inputs.decoder_numbers, _EXACT_DECODERS).all():
        return layer
    heights, widths = turned_sides(layer.heights, layer.widths, layer.turns)  # reading a whole mask turns it
    return Layer(layer.column, np.dtype(files.dtype), (), heights, widths, layer.scale)
