# An image that contains Larder. Build it from the top of the checkout, after `make dist`:
#
#   docker build --file scripts/kubernetes/larder.Dockerfile --tag larder .
FROM debian:12-slim

RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/*

# The image uses the tarball, because pods copy this tree into containers that may have an older
# glibc. The ln command fails if build/ holds the tarballs of more than one release.
ADD build/larder-*-linux-x86_64.tar.gz /opt/
RUN ln --symbolic --no-target-directory /opt/larder-* /opt/larder
COPY scripts/kubernetes/larder-refill /opt/bin/

ENV PATH=/opt/larder/bin:/opt/bin:/usr/sbin:/usr/bin:/sbin:/bin
USER 7457:7457
ENTRYPOINT ["larder"]
