"""From a photo to its objects and their answers."""
