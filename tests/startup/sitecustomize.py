"""Python runs this first in each process that a test starts, to spend less on collections."""

import atexit
import gc

# Importing and tracing make many objects that stay, so frequent collections find little.
gc.set_threshold(50_000, 20, 100)
# A last collection would only walk all of JAX, just before the system frees it.
atexit.register(gc.freeze)
