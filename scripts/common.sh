# shellcheck shell=bash disable=SC2034
# What the scripts share: the project's folders, messages, Debian packages and a private apt.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${FAULTLINE_BUILD:-$root/build}
cache=${FAULTLINE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/faultline}

say() {
    echo "${0##*/}: $*" >&2
}

die() {
    say "$@"
    exit 1
}

# Keeps other scripts out of the cache entry $1 until this one ends.
lock_cache() {
    mkdir -p "$cache"
    exec 9>"$cache/$1.lock"
    flock 9
}

# Builds targets with ASan, UBSan and libFuzzer's coverage, around the plain build's Unicorn and ROMs.
sanitized=$build/sanitized
build_sanitized() {
    FAULTLINE_BUILD=$sanitized "$root/scripts/build" -DCMAKE_C_COMPILER=clang \
        -DCMAKE_BUILD_TYPE=None "-DCMAKE_C_FLAGS=-O1 -gline-tables-only" -DFAULTLINE_TESTS=ON \
        -DFAULTLINE_SANITIZE=address,undefined,fuzzer-no-link "-DFAULTLINE_PLAIN_BUILD=$build" "$@"
}

# Installs what is missing from the named sections of packages.txt.
install_packages() {
    local wanted missing as_root=()
    mapfile -t wanted < <(awk -v sections=" $* " '
        /^\[/ { gsub(/[][\r]/, ""); chosen = index(sections, " " $0 " "); next }
        chosen && /^[a-z0-9]/ { sub(/\r/, ""); print $1 }' "$root/scripts/packages.txt" | sort -u)
    if ! command -v apt-get >/dev/null; then
        say "install your system's equivalents of these Debian packages: ${wanted[*]}"
        return
    fi
    mapfile -t missing < <(dpkg-query -W -f '${Package} ${db:Status-Status}\n' |
        sed -n 's/ installed$//p' | grep -vxFf - <(printf '%s\n' "${wanted[@]}"))
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    say "installing ${missing[*]}"
    # One unreachable third-party source fails the update, yet Debian's own lists are then fresh.
    "${as_root[@]}" apt-get update -qq || say "some package lists could not be updated"
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# Prints an apt source line of type $1 for the suite $2, at the Debian mirror that apt uses here.
# Fails where there is none.
debian_source() {
    local mirror keyring=/usr/share/keyrings/debian-archive-keyring.gpg
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' \
        2>/dev/null | sed -n 1p)
    # Container images ship without package lists, so there only the sources name the mirror.
    # shellcheck disable=SC2016
    [[ $mirror ]] || mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' \
        2>/dev/null | grep -E '/debian/$|/debian\.list/$' | sed -n 1p)
    [[ $mirror ]] && echo "$1 [signed-by=$keyring] $mirror $2 main"
}

# Runs apt-get with the folder $1 as all of its state, and $1/sources.list as its only source.
private_apt() {
    local state=$1
    shift
    mkdir -p "$state/lists/partial" "$state/archives/partial"
    touch "$state/status"
    apt-get -qq -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts=- \
        -o Dir::State="$state" -o Dir::State::Lists="$state/lists" \
        -o Dir::State::status="$state/status" -o Dir::Cache="$state" \
        -o Dir::Cache::Archives="$state/archives" -o Acquire::Languages=none \
        -o Acquire::Retries=3 -o APT::Sandbox::User="$(id -un)" "$@" >&2
}
