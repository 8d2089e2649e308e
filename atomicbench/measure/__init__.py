"""The worker and the protocol. They hand over samples, and know no device by name."""
