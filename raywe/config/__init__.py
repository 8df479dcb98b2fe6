"""Every setting, declared once for the CLI, Python and job files."""
