"""The worker, the protocol and the checks. The protocol knows no device by name."""
