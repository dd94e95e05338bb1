"""`sayso run`: the threads and pipes that drive a relay."""
