"""File → pixels."""

from cbir_faiss.images.geometry import MAX_SIDE, Crop
from cbir_faiss.images.rendering import Picture
from cbir_faiss.images.working import ImageSource, load_image, read_picture

__all__ = ["MAX_SIDE", "Crop", "ImageSource", "Picture", "load_image", "read_picture"]
