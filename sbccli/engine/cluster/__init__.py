"""Running the loop on a Dask cluster. Only `executor` and `node` import Dask."""
