#!/bin/bash
# Runs a command with no privilege and no network, where aarch64 programs start under qemu-user.
# The namespaces are private, so the host's network and table of binary formats stay untouched.
set -euo pipefail

if [ "${1:-}" != --inside ]; then
    exec unshare --map-root-user --mount --net "$0" --inside "$@"
fi
shift
PATH=$PATH:/usr/sbin ip link set lo up
if ! mount -t binfmt_misc none /proc/sys/fs/binfmt_misc; then
    echo "A private table of binary formats needs Linux 6.7 or later." >&2
    exit 1
fi
cat /usr/lib/binfmt.d/qemu-aarch64.conf >/proc/sys/fs/binfmt_misc/register
# The host's CUDA cannot compile pycuda for aarch64.
[ ! -d /usr/local/cuda ] || mount -t tmpfs none /usr/local/cuda
exec unshare --map-user=1000 --map-group=1000 "$@"
