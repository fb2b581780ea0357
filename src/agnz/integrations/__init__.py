"""Dask, LSDB and qp. Each needs the extra of its name; the RAIL stages are in rail.estimation.algos.agnz."""
