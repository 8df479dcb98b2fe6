"""Files and artifacts, on disks and object stores."""
