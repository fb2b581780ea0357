"""From positions to counterparts, in a local catalogue or through a TAP service; and sky masks."""

import lazy_loader

# The names of __init__.pyi are imported on first use, since flags and pixel masks need no Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
