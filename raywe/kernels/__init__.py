"""Training arithmetic: arrays in, arrays out."""

from raywe.imports import import_numba_without_blas

import_numba_without_blas()
