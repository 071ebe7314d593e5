# Build it in a folder that has `entrypoint` from beside this file, the command `wayfuzz`, and a `target` from wayfuzz-cc.
# Build those two on Debian 12.
# Also copy the sources, to the paths at which they were compiled, if ids are to match those of other machines.
FROM debian:12-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates tini && rm -rf /var/lib/apt/lists/*
COPY entrypoint wayfuzz /usr/local/bin/
COPY target /target
RUN install -d -o 1000 /work
USER 1000
WORKDIR /work
# tini passes SIGTERM on, and reaps orphans.
ENTRYPOINT ["tini", "--", "entrypoint"]
