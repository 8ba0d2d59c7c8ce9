"""The border with pgmpy, and the only place that imports it."""
