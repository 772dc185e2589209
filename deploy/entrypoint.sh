#!/bin/sh
# Numba ignores a cache that it can't write to, so the image's kernels are copied to where it can.
set -e
[ -d "$NUMBA_CACHE_DIR" ] || cp -R /opt/gddist/kernels "$NUMBA_CACHE_DIR"
exec "$@"
