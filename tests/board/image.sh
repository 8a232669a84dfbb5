#!/usr/bin/env bash
# image.sh KERNEL: prints the folder with the board's Image, initrd and root.img, which it assembles from
# Debian's packages the first time. KERNEL is 4k or 16k (Linux 6.12 with that page size), 5.10 or 7.
# image.sh KERNEL headers: prints instead the folder to build modules in, with `make -C`.
# image.sh qemu: prints the folder into which it has unpacked a QEMU that can run the CoreSight plugin.
# Exits with 77 where the packages can't be had.
set -euo pipefail
cd "$(dirname "$0")/../.."
source .build/common.sh
PATH+=:/usr/sbin:/sbin

kernel=${1:-}
declare -A suite_of=([4k]=bookworm-backports [16k]=bookworm-backports [5.10]=bullseye [7]=trixie-backports
    [qemu]=bookworm-backports)
guest_packages=(busybox-static adbd linux-perf sqlite3 strace libstdc++6 xz-utils python3-minimal)
arm32_packages=(libc6:armhf libgcc-s1:armhf libstdc++6:armhf)
boot_modules=(virtio_pci virtio_blk virtio_net crc32c ext4)
trace_modules=(coresight-{funnel,tmc,etm4x})
top=$cache/board-$(cat tests/board/image.sh tests/board/init | digest)

unavailable() {
    say "$@"
    exit 77
}

# apt with private state, so that the host's own architectures and sources stay as they are.
guest_apt() {
    local state=$top/apt-$suite
    "$1" -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=/dev/null \
        -o "Dir::State=$state/state" -o "Dir::State::status=$state/status" \
        -o "Dir::Cache=$state/cache" -o APT::Architecture=arm64 -o "APT::Architectures=$architectures" \
        -o APT::Sandbox::User=root -o Acquire::Languages=none -t "$suite" "${@:2}"
}

download() {
    guest_apt apt-get -qq "$@" || unavailable "the board's packages cannot be downloaded"
}

# once FOLDER COMMAND...: runs COMMAND in a new folder that becomes FOLDER when it is complete.
once() {
    [[ -d $1 ]] && return
    rm -rf "$1.partial"
    mkdir -p "$1.partial"
    (
        cd "$1.partial"
        "${@:2}"
    ) >&2
    mv "$1.partial" "$1"
}

# The host's mirror, if it is one of Debian's.
debian_mirror() {
    # shellcheck disable=SC2016 # The fields are apt's.
    apt-get indextargets --format '$(ORIGIN) $(RELEASE) $(REPO_URI)' |
        awk '$1 == "Debian" && $2 !~ /-/ && !seen++ { print $3 }'
}

# use_suite SUITE: makes guest_apt take packages from that Debian release.
use_suite() {
    local mirror key=/usr/share/keyrings/debian-archive-keyring.gpg state=$top/apt-$1
    suite=$1 architectures=arm64
    [[ $suite != "${suite_of[4k]}" ]] || architectures+=,armhf,$(dpkg --print-architecture)
    [[ -f $state/ready ]] && return
    mirror=${EPROF_DEBIAN_MIRROR:-$(debian_mirror || true)}
    [[ $mirror ]] || unavailable "apt knows no Debian mirror for the board: set EPROF_DEBIAN_MIRROR"
    mkdir -p "$state"/{state/lists/partial,cache/archives/partial}
    : >"$state/status"
    printf "deb [signed-by=$key] %s %s main\n" "$mirror" "${suite%-backports}" "$mirror" "$suite" |
        uniq >"$state/sources.list"
    download update --error-on=any
    touch "$state/ready"
}

unpack() {
    printf '%s\0' "${@:2}" | xargs -0 -P "$jobs" -I DEB dpkg -x DEB "$1"
    rm "${@:2}"
}

build_root() {
    say "assembling the board's file system, once"
    use_suite "${suite_of[4k]}"
    download install -y -d --no-install-recommends "${guest_packages[@]}"
    download download "${arm32_packages[@]}"
    mkdir -p files/{proc,sys,dev,tmp,root,data/local/tmp}
    unpack files ./*.deb
    unpack files "$top/apt-$suite"/cache/archives/*.deb
    chmod 1777 files/tmp files/data/local/tmp
    ln -sf busybox files/bin/sh
    printf '%s\n' 'root:x:0:0::/:/bin/sh' 'shell:x:2000:2000::/:/bin/sh' >files/etc/passwd
    printf '%s\n' 'root:x:0:' 'shell:x:2000:' >files/etc/group
    install "$checkout/tests/board/init" files/sbin/board-init
    mke2fs -q -t ext4 -d files root.img 2G
}

# gather_modules FOLDER RELEASE NAME...: copies those modules and what they need, named in the order of loading.
gather_modules() {
    local module order=10
    mkdir -p "$1"
    while read -r module; do
        order=$((order + 1))
        xz -dcf "$module" >"$1/$order.ko"
    done < <(modprobe -d files -S "$2" -qa --show-depends "${@:3}" |
        awk '$1 == "insmod" && !seen[$2]++ { print $2 }')
}

build_initrd() {
    mkdir -p ramfs/{dev,root}
    gather_modules ramfs/modules "$1" "${boot_modules[@]}"
    cp "$top/root/files/bin/busybox" ramfs
    cat >ramfs/init <<'INIT'
#!/busybox sh
/busybox mount -t devtmpfs dev /dev
for module in /modules/*.ko; do /busybox insmod "$module"; done
/busybox mount -t ext4 /dev/vda /root && exec /busybox switch_root /root /sbin/board-init
INIT
    chmod +x ramfs/init
    (cd ramfs && find . | cpio -o -H newc --quiet) >initrd
}

build_kernel() {
    local meta=linux-image-arm64 release parts deb
    say "fetching the board's kernel ($kernel), once"
    use_suite "${suite_of[$kernel]}"
    [[ $kernel != 16k ]] || meta+=-16k
    release=$(guest_apt apt-cache depends "$meta" | sed -n 's/.*Depends: linux-image-//p' | head -1)
    mapfile -t parts < <(guest_apt apt-cache depends "linux-image-$release" |
        awk '/Depends: linux-(base|binary|modules)-[0-9]/ { print $2 }')
    download download "linux-image-$release" "${parts[@]}"
    mkdir files
    for deb in ./*.deb; do dpkg -x "$deb" files; done
    [[ -d files/lib ]] || ln -s usr/lib files/lib
    # Indexing all of the modules would take longer than everything else.
    find files/lib/modules/*/kernel/{drivers,net,sound,fs} -type f \
        ! -regex '.*/\(virtio\|coresight\|.*failover\|ext4\|jbd2\|mbcache\|configfs\|dim\)[^/]*' -delete
    depmod -b files "$release" 2>/dev/null
    mv "$(find files -type f -name 'vmlinuz*' -print -quit)" Image
    build_initrd "$release"
    gather_modules coresight "$release" "${trace_modules[@]}"
    echo "$release" >release
    ln -s ../root/root.img .
    rm -r files ramfs ./*.deb
}

# Debian's kbuild tools run on the host, so they come from the host's architecture.
build_headers() {
    local release common kbuild
    use_suite "${suite_of[$kernel]}"
    release=$(<"$top/$kernel/release")
    common=${release%-arm64*}-common
    kbuild=linux-kbuild-${release%-arm64*}:$(dpkg --print-architecture)
    download download "linux-headers-$release" "linux-headers-$common" "$kbuild"
    unpack . ./*.deb
    sed -i "s|/usr/src/|$top/headers-$kernel/usr/src/|" "usr/src/linux-headers-$release/Makefile"
    ln -s "usr/src/linux-headers-$release" build
}

# The plugin reads system registers, which the distribution's own QEMU does not offer.
build_qemu() {
    use_suite "${suite_of[qemu]}"
    download download qemu-system-{arm,common}:"$(dpkg --print-architecture)" qemu-system-data
    unpack . ./*.deb
}

build_board() {
    if [[ $kernel == qemu ]]; then
        once "$top/qemu" build_qemu
    else
        once "$top/root" build_root
        once "$top/$kernel" build_kernel
    fi
}

[[ $kernel && ${suite_of[$kernel]:-} ]] || die "the board's kernel is 4k, 16k, 5.10 or 7"
checkout=$PWD
packages_in board | need_packages || exit 77
type qemu-system-aarch64 adb apt-get &>/dev/null || unavailable "the board needs QEMU, adb and apt"
[[ -d $top/$kernel ]] || locked "$top/lock" build_board
if [[ ${2:-} == headers ]]; then
    locked "$top/lock" once "$top/headers-$kernel" build_headers
    echo "$top/headers-$kernel/build"
else
    echo "$top/$kernel"
fi
