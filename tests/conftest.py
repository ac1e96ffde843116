import os

# As the command line does, before numpy is imported: more threads would only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# A developer's own settings must not point the tests at a real store.
for variable in [name for name in os.environ if name.startswith("RERUNWATCH_")]:
    del os.environ[variable]
