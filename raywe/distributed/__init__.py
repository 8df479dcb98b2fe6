"""Everything that touches Ray."""

import os

# Ray reads these when it is imported. A user's own values win.
RAY_DEFAULTS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DATA_USE_DATASOURCE_V2": "0",  # The newer reader starts actors for every execution.
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
}
ADDED_VARIABLES = {name: value for name, value in RAY_DEFAULTS.items() if name not in os.environ}
"""For a cluster's workers. Ray refuses a variable that the job's own runtime_env also sets."""
os.environ.update(ADDED_VARIABLES)
