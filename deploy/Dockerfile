# From the repository's root: docker build --file deploy/Dockerfile --tag IMAGE .
# BASE needs python3 (3.11 or later, with venv), sh and useradd.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
COPY pyproject.toml README.md /source/
COPY gddist /source/gddist
RUN python3 -m venv /opt/gddist/venv \
    && /opt/gddist/venv/bin/pip install --no-cache-dir "/source[s3]"
# These kernels suit this machine's CPU model. On any other, the same command compiles them again.
RUN NUMBA_CACHE_DIR=/opt/gddist/kernels /opt/gddist/venv/bin/python -m gddist.warmup
COPY deploy/entrypoint.sh /opt/gddist/
RUN chmod -R a+rX /opt/gddist && chmod 755 /opt/gddist/entrypoint.sh

FROM ${BASE}
RUN useradd --uid 10001 --user-group --home-dir /tmp --no-create-home gddist
COPY --from=build /opt/gddist /opt/gddist
ENV PATH=/opt/gddist/venv/bin:/usr/local/bin:/usr/bin:/bin \
    HOME=/tmp \
    NUMBA_CACHE_DIR=/tmp/kernels \
    PYTHONUNBUFFERED=1
# By number, so that Kubernetes can tell that it isn't root.
USER 10001:10001
ENTRYPOINT ["/opt/gddist/entrypoint.sh"]
CMD ["gddist", "--help"]
