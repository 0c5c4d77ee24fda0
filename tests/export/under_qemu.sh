#!/bin/bash
# Installs a JetPack 6 bundle with no network under qemu-user, and runs the demo from it.
#
#   tests/export/under_qemu.sh BUNDLE PYTHON
#
# BUNDLE needs settings with a sim: camera, and PYTHON is an aarch64 Python 3.10. The host needs
# Linux 6.7 or later, and Debian's qemu-user-static, libstdc++6-arm64-cross and iproute2.
set -euo pipefail

# Private namespaces: the host's network, /etc and table of binary formats stay untouched.
if [ "${1:-}" != --inside ]; then
    exec unshare --map-root-user --mount --net "$0" --inside "$@"
fi
bundle=$2 python=$3
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
ip link set lo up

mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
cat /usr/lib/binfmt.d/qemu-aarch64.conf >/proc/sys/fs/binfmt_misc/register
export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu QEMU_CPU=cortex-a76 HOME=$scratch

mkdir "$scratch/etc" "$scratch/bundle"
echo '# R36 (release), REVISION: 4.3' >"$scratch/etc/nv_tegra_release"
mount -t overlay overlay -o "lowerdir=$scratch/etc:/etc" /etc
# The host's CUDA cannot compile pycuda for aarch64.
[ ! -d /usr/local/cuda ] || mount -t tmpfs none /usr/local/cuda

tar -xf "$bundle" -C "$scratch/bundle"
"$python" -I "$scratch/bundle/install.py" install --prefix "$scratch/headset"
cd "$scratch"
headset/opt/gazed/current/venv/bin/python -m pip check
headset/opt/gazed/current/venv/bin/gazed demo --json
