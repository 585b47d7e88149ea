"""Finding, reading and writing images, and whole folders of them."""

from fastpalm.data.extraction import Extraction, extract_creases, overlay_creases
from fastpalm.data.finding import Listing, find_images
from fastpalm.data.folders import output_folder
from fastpalm.data.images import MOST_PIXELS, read_image, to_bytes, to_tensor, write_image
from fastpalm.data.sets import write_image_set
from fastpalm.data.sheets import contact_sheet

__all__ = [
    "MOST_PIXELS",
    "Extraction",
    "Listing",
    "contact_sheet",
    "extract_creases",
    "find_images",
    "output_folder",
    "overlay_creases",
    "read_image",
    "to_bytes",
    "to_tensor",
    "write_image",
    "write_image_set",
]
