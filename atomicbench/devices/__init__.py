"""The devices, behind the interface in `interface.py`."""
