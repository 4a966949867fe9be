"""From a picture to the photos that it was made from."""
