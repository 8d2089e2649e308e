"""From options or a config file to a `Sweep`, and from that to its cases."""
