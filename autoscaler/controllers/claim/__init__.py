"""The life of a claim. `lifecycle` maps each stage to the module that handles it."""
