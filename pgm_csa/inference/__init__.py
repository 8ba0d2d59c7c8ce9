"""Arrays in, beliefs out. Knows nothing of images or pgmpy."""
