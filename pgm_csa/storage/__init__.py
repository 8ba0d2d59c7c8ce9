"""Model files: plain arrays and JSON, with no pickle. `docs/model-files.md` has the format."""
