"""The history that has left Redis, in LanceDB. Importing its modules takes a second."""

import os

# Lance would log past the filter that keeps credentials out. Its errors are raised as well.
os.environ.setdefault("LANCEDB_LOG", "off")
