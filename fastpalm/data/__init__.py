"""Finding, reading and writing images, and whole folders of them."""

from fastpalm.data.extraction import Extraction, extract_creases, overlay_creases
from fastpalm.data.finding import Listing, find_images
from fastpalm.data.folders import output_folder
from fastpalm.data.images import MOST_PIXELS, read_image, to_bytes, to_tensor, write_image
from fastpalm.data.labelling import PalmFiles, find_palms
from fastpalm.data.loading import PalmSet, load_palms
from fastpalm.data.sets import write_image_set
from fastpalm.data.sheets import contact_sheet

__all__ = [
    "MOST_PIXELS",
    "Extraction",
    "Listing",
    "PalmFiles",
    "PalmSet",
    "contact_sheet",
    "extract_creases",
    "find_images",
    "find_palms",
    "load_palms",
    "output_folder",
    "overlay_creases",
    "read_image",
    "to_bytes",
    "to_tensor",
    "write_image",
    "write_image_set",
]
