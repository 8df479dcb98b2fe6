"""The HTTP interface, without Ray."""
