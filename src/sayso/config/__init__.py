"""Files and the environment, turned into checked values."""
