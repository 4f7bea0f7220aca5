#!/bin/sh
# Builds gVisor's runsc from its Go module into DIR (default bin), unless that version is there.
# The module is no dependency of Paddock's: it is built with its own go.mod, and checked against Go's checksum database.
set -eu

module=gvisor.dev/gvisor@v0.0.0-20260224225140-573d5e7127a8
# Saved memory goes by the version, so a change that leaves checkpoints alone takes only a new build number.
version=${module#*@}+paddock1
build=3
dir=${1:-bin}
cached=${PADDOCK_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/paddock}/runsc-$version-$build

# change FILE LINES SCRIPT edits a file of gVisor's kernel, and fails unless that marks so many lines.
change() {
  sed -i "$3" "$work/source/pkg/sentry/$1"
  [ "$(grep -c 'changed by Paddock' "$work/source/pkg/sentry/$1")" = "$2" ] || { echo "the change to $1 does not fit $module" >&2; exit 1; }
  changed="${changed:+$changed, }pkg/sentry/$1"
}

changed=
if [ ! -x "$cached/runsc" ]; then
  echo "building gVisor's runsc, which takes a few minutes once"
  mkdir -p "$cached"
  work=$(mktemp -d "$cached/build.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  work=$(realpath "$work")
  (cd "$work" && go mod download "$module")
  cp -R "$(go env GOMODCACHE)/$module" "$work/source"
  chmod -R u+w "$work/source"
  # This version leaves an epoll interest that is not ready linked to others. A checkpoint follows
  # those links to interests that have since been deleted, and the restored guest gets events for closed sockets.
  change vfs/epoll.go 2 's|^\t\t\t\tepi.ready = false$|\t\t\t\tnotReady.Remove(epi) // changed by Paddock\n&|'
  # Each of runsc's processes begins by registering for a memory barrier, which waits for the host's RCU: about 10 ms,
  # five times in a guest's start. Only the KVM platform uses that barrier, and it has a fallback.
  change hostmm/membarrier.go 1 's|; supported&req == req {$|; false \&\& supported\&req == req { // changed by Paddock|'
  # The loop that tunes how system calls are handed over wakes every 400 µs, even when none are made, which costs an
  # idle sandbox several percent of a core. With these two it waits until the guest's code has run again.
  change platform/systrap/metrics.go 2 's|^\t\ttime.Sleep(recordingPeriod)$|\t\t<-switched // changed by Paddock\n&|
    $ a var switched = make(chan struct{}, 1) // changed by Paddock'
  change platform/systrap/systrap.go 1 's|^func (c \*platformContext) Switch(.*{$|&\n\tselect { case switched <- struct{}{}: default: } // changed by Paddock|'
  (cd "$work/source" && CGO_ENABLED=0 GOWORK=off go build -buildvcs=false -o "$work/runsc" \
    -ldflags="-s -w -X gvisor.dev/gvisor/runsc/version.version=$version" ./runsc)
  { echo "This is $module, with these files changed by Paddock: $changed."; echo; cat "$work/source/LICENSE"; } >"$cached/LICENSE"
  mv "$work/runsc" "$cached/runsc"
fi
install -D -m 0644 "$cached/LICENSE" "$dir/runsc.LICENSE"
# Running sandboxes hold the old file, so it is replaced, not written to.
cmp -s "$cached/runsc" "$dir/runsc" || install -D -m 0755 "$cached/runsc" "$dir/runsc"
