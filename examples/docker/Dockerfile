# Applies a state tree while an image is built. Beside this file go salt/, pillar/ and the tarball,
# as localsalt.tar.gz. They are only mounted, so none of them stays in the image.
# Services are enabled but not started, and what needs a running system is deferred and listed.
#
# Run: the tar and salt-call commands, on a Debian 12 host. Not run: `docker build`.
FROM debian:12-slim

RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3 \
    && rm -rf /var/lib/apt/lists/*

RUN --mount=type=bind,target=/build --mount=type=tmpfs,target=/var/cache/localsalt \
    --mount=type=tmpfs,target=/var/lib/localsalt \
    mkdir /opt/localsalt \
    && tar -xf /build/localsalt.tar.gz -C /opt/localsalt --strip-components=1 \
    && /opt/localsalt/bin/salt-call --local --id image --retcode-passthrough \
        --file-root /build/salt --pillar-root /build/pillar state.apply \
    && rm -rf /opt/localsalt /var/lib/apt/lists/*
