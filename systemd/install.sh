#!/usr/bin/env bash
# From a clone to a running service. Safe to run again, which is also how to upgrade.
set -euo pipefail

usage() {
    cat <<'END'
Usage: sudo systemd/install.sh [--name NAME] [--dashboard] [--cpu] [--root DIR]

  --name NAME   the camera's service instance (main). Run it again with another name for a further camera
  --dashboard   install the dashboard's service instead of a node's
  --cpu         allow a node on a machine that is not a Jetson
  --root DIR    take DIR for /, as when staging an image
END
}

fail() {
    echo "error: $*" >&2
    exit 1
}

name=main role=node allow_cpu=false root=""
while (($#)); do
    case $1 in
        --name | --root)
            (($# > 1)) || fail "$1 needs a value"
            if [[ $1 == --name ]]; then name=$2; else root=${2%/}; fi
            shift
            ;;
        --dashboard) role=dashboard ;;
        --cpu) allow_cpu=true ;;
        -h | --help) usage && exit ;;
        *) fail "there is no option $1; see --help" ;;
    esac
    shift
done
[[ $name =~ ^[A-Za-z0-9][A-Za-z0-9_-]*$ ]] || fail "a name has only letters, digits, - and _"

clone=$(cd "$(dirname "$0")/.." && pwd)
venv=$root/opt/teascout/venv settings=$root/etc/teascout units=$root/etc/systemd/system
is_jetson=false

# JetPack 6.2 is Jetson Linux 36.4.3.
check_board() {
    local release=$root/etc/nv_tegra_release board="this board" version jetpack
    if [[ ! -f $release ]]; then
        [[ $role == dashboard ]] || $allow_cpu || fail "this is not a Jetson; give --cpu to run a node on its CPU"
        return
    fi
    is_jetson=true
    [[ ! -f $root/proc/device-tree/model ]] || board=$(tr -d '\0' <"$root/proc/device-tree/model")
    version=$(sed -nE '1s/^# R([0-9]+) .*REVISION: ([0-9.]+).*/\1.\2/p' "$release")
    [[ $version ]] || fail "cannot tell the JetPack from $release; it needs 6.2 or later"
    if printf '%s\n' 36.4.3 "$version" | sort --version-sort --check=quiet; then return; fi
    case $version in
        36.4*) jetpack=6.1 ;;
        36.*) jetpack=6.0 ;;
        34.* | 35.*) jetpack=5 ;;
        32.*) jetpack=4 ;;
        *) jetpack="4 or older" ;;
    esac
    local found="$board has JetPack $jetpack (Jetson Linux $version), and Teascout needs 6.2 or later"
    [[ $board == *Orin* ]] && fail "$found; flash it with a newer one"
    fail "$found, which runs only on Orin and newer boards: not on the first Nano, the TX2 or Xavier"
}

install_system_packages() {
    local packages=(python3-venv) missing=()
    if $is_jetson && [[ $role == node ]]; then packages+=(python3-dev build-essential nvidia-jetpack); fi
    if $is_jetson && [[ $role == dashboard ]]; then packages+=(nvidia-opencv); fi
    for package in "${packages[@]}"; do
        [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    if ((${#missing[@]})); then
        apt-get update
        apt-get install --yes "${missing[@]}"
    fi
}

make_user() {
    getent passwd teascout >/dev/null ||
        useradd --system --user-group --home-dir /var/lib/teascout --shell /usr/sbin/nologin teascout
    # Cameras and the GPU, and a GPS on a serial port.
    for group in video render dialout; do
        if getent group $group >/dev/null; then usermod --append --groups $group teascout; fi
    done
}

install_program() {
    local extra="" flags=() pip=("$venv/bin/python" -m pip --disable-pip-version-check)
    if $is_jetson; then flags=(--system-site-packages); fi # for JetPack's TensorRT and OpenCV
    if [[ $role == dashboard ]]; then extra="[dashboard]"; elif $is_jetson; then extra="[tensorrt]"; fi
    "$root/usr/bin/python3" -m venv "${flags[@]}" "$venv"
    # pycuda is compiled here, and finds CUDA through nvcc.
    PATH=$root/usr/local/cuda/bin:$PATH "${pip[@]}" install --constraint "$clone/constraints.txt" "$clone$extra"
    if $is_jetson; then
        "${pip[@]}" uninstall --quiet --yes opencv-python opencv-python-headless opencv-contrib-python 2>/dev/null
        "$venv/bin/python" -s -c 'import cv2, re; assert re.search(r"GStreamer:\s+YES", cv2.getBuildInformation())' ||
            fail "JetPack's OpenCV is missing or hidden; run: sudo pip uninstall opencv-python opencv-python-headless"
    fi
    mkdir -p "$root/usr/local/bin"
    ln -sfn /opt/teascout/venv/bin/edge "$root/usr/local/bin/edge"
}

# The settings may hold a camera's password, so only root and the service read them.
write_node_settings() {
    local file=$settings/$name.toml port=5555
    [[ ! -e $file ]] || return 0
    while ((port == 5556)) || grep -qsE "^bind *=.*:$port\"" "$settings"/*.toml; do port=$((port + 1)); done
    sed "s/:5555/:$port/; s/\bmain\"/$name\"/" "$clone/systemd/node.toml" >"$file.new"
    if ((port != 5555)); then sed -i 's|^camera = "0"|camera = "/dev/v4l/by-id/name-the-camera-here"|' "$file.new"; fi
    chown teascout:teascout "$file.new"
    chmod 600 "$file.new"
    mv "$file.new" "$file"
}

check_board
[[ $(id -u) == 0 ]] || fail "run it with sudo"
umask 022
install_system_packages
make_user
install_program
mkdir -p "$settings" "$units"
install -m 644 "$clone"/systemd/teascout-*.service "$units"
if [[ $role == node ]]; then
    service=teascout-node@$name state=/var/lib/teascout/$name
    write_node_settings
else
    service=teascout-dashboard state=/var/lib/teascout-dashboard
fi
mkdir -p "$root$state"
chown teascout:teascout "$root$state"
chmod 700 "$root$state"
systemctl daemon-reload
systemctl enable "$service"
echo "Starting $service. A node's first start builds its engine, which takes some minutes."
systemctl restart "$service" || fail "$service did not start; see: journalctl -u $service"
# Other instances would go on running the code that has just been replaced.
systemctl list-units --state=active --plain --no-legend 'teascout-*' | while read -r other _; do
    [[ $other == "$service.service" ]] || systemctl restart "$other"
done
echo "$service is running, with its state in $state. Its log: journalctl -fu $service"
[[ $role == dashboard ]] || echo "Its settings are in /etc/teascout/$name.toml."
