"""The steps that commands share in the worker: resolving options, building, and recording."""
