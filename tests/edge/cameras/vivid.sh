#!/bin/sh
# Runs test_v4l2.py against the kernel's own test camera, in a virtual machine that has no network
# and sees this machine's files read-only. For Debian on x86-64, from an activated environment:
#   sudo apt install qemu-system-x86 busybox-static cpio
#   tests/edge/cameras/vivid.sh [linux-image.deb]
set -eu
repository=$(cd "$(dirname "$0")/../../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [ $# -eq 0 ]; then
    set -- "${XDG_CACHE_HOME:-$HOME/.cache}/gazed-tests/linux-image-amd64.deb"
    if [ ! -f "$1" ]; then
        kernel=$(apt-cache depends linux-image-amd64 | awk '/Depends/ {print $2}')
        (cd "$work" && apt-get download -qq "$kernel")
        mkdir -p "$(dirname "$1")"
        mv "$work"/*.deb "$1.part"
        mv "$1.part" "$1"
    fi
fi
dpkg-deb --fsys-tarfile "$1" | tar -x -C "$work" --wildcards '*/vmlinuz*' \
    '*/drivers/media/*' '*/drivers/virtio/*' '*/9p/*' '*/netfs/*' '*/fscache/*'

mkdir -p "$work/guest/lib" "$work/guest/host" "$work/guest/proc"
mv "$(find "$work" -type d -path '*/lib/modules')" "$work/guest/lib/"
cp "$(command -v busybox)" "$work/guest/"
cat > "$work/guest/init" <<INIT
#!/busybox sh
/busybox mount -t proc proc /proc
/busybox depmod
for module in virtio_pci 9pnet_virtio 9p; do /busybox modprobe \$module; done
/busybox modprobe vivid n_devs=2 node_types=1,1 num_inputs=1,1 input_types=0,0
/busybox mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 host /host
for kind in proc:proc sysfs:sys devtmpfs:dev tmpfs:dev/shm; do
    /busybox mkdir -p /host/\${kind#*:}
    /busybox mount -t \${kind%:*} none /host/\${kind#*:}
done
/busybox chroot /host /usr/bin/env -C "$repository" TMPDIR=/dev/shm "$(command -v python)" \
    -m pytest -p no:cacheprovider --color=no -v tests/edge/cameras/test_v4l2.py
/busybox poweroff -f
INIT
chmod +x "$work/guest/init"
(cd "$work/guest" && find . | cpio --quiet -o -H newc) > "$work/initrd"

timeout --foreground 20m \
    qemu-system-x86_64 -accel tcg -cpu Nehalem -m 1500 -nic none -display none -no-reboot \
    -serial stdio -kernel "$work"/boot/vmlinuz* -initrd "$work/initrd" \
    -append 'console=ttyS0 loglevel=1 panic=-1' \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
    < /dev/null | tee "$work/log"
# A skipped test fails this too.
grep -Eq '=+ [0-9]+ passed(, [0-9]+ warnings?)? in' "$work/log"
