"""Handing pieces of work to a Dask cluster."""
