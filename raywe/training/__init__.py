"""The one loop that trains every network. It takes a loss, and knows nothing of the task."""
