"""FITS binary tables, streamed. Astropy handles the headers, and NumPy the rows."""
