"""Python runs this as each of the tests' processes starts, because `conftest.py` puts its folder on PYTHONPATH."""

import gc

gc.set_threshold(50_000)  # with torch and the zoo loaded, each full collection takes half a second
