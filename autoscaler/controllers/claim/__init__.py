"""The life of a claim. `lifecycle` picks the stage, and each stage has a module."""
