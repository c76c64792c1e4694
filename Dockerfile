# Any image with Python 3.11+ and its venv module will do.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY crds crds
COPY plugins plugins
COPY scheduler scheduler
# The root is read-only when it runs, so bytecode that is not made here would be compiled at every start.
RUN python3 -m venv /opt/phalanx \
 && /opt/phalanx/bin/pip install --no-cache-dir --no-compile --constraint constraints.txt . \
 && /opt/phalanx/bin/python -m compileall -q --invalidation-mode unchecked-hash /opt/phalanx/lib

FROM ${BASE}
COPY --from=build /opt/phalanx /opt/phalanx
ENV PATH=/opt/phalanx/bin:/usr/local/bin:/usr/bin:/bin
USER 65532:65532
EXPOSE 10351
ENTRYPOINT ["phalanx"]
CMD ["run", "--listen=:10351"]
