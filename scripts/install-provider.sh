#!/bin/sh
# Puts the provider in the local mirror that Terraform and OpenTofu both search by default.
#
#   install-provider.sh [BINARY]    without BINARY, it builds the provider from this checkout
#
# VERSION is the version to install it as, and MIRROR another directory to install it in.
set -eu

version=${VERSION:-0.1.0}
mirror=${MIRROR:-$HOME/.terraform.d/plugins}
if ! printf '%s\n' "$version" | grep -Eqx '[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?'; then
  echo "VERSION is \"$version\", and must be like 1.2.3." >&2
  exit 1
fi

case $(uname -s) in
Linux) os=linux ;;
Darwin) os=darwin ;;
*) echo "This script is for Linux and macOS. See docs/install.md for other systems." >&2 && exit 1 ;;
esac
case $(uname -m) in
x86_64) arch=amd64 ;;
aarch64 | arm64) arch=arm64 ;;
*) echo "The provider is built for x86-64 and ARM64, and this machine is $(uname -m)." >&2 && exit 1 ;;
esac

if [ $# -gt 0 ]; then
  binary=$1
else
  root=$(cd "$(dirname "$0")/.." && pwd)
  binary=$root/bin/terraform-provider-paddock
  CGO_ENABLED=0 go -C "$root" build -ldflags="-s -w -X main.version=$version" -o "$binary" ./cmd/terraform-provider-paddock
fi
if [ ! -f "$binary" ]; then
  echo "There is no file $binary." >&2
  exit 1
fi

# Each CLI puts its own registry's name before a source address that has none, so ask those that are installed.
probe=$(mktemp -d)
trap 'rm -rf "$probe"' EXIT
printf 'terraform {\n  required_providers {\n    paddock = { source = "paddock-sandbox/paddock" }\n  }\n}\n' >"$probe/main.tf"
registries=$(for cli in terraform tofu; do CHECKPOINT_DISABLE=1 "$cli" -chdir="$probe" providers 2>/dev/null || true; done |
  sed -n 's|.*\[\([a-z.]*\)/paddock-sandbox/paddock.*|\1|p')
if [ -z "$registries" ]; then
  echo "Install Terraform or OpenTofu first, and put it on PATH." >&2
  exit 1
fi
for registry in $registries; do
  dir=$mirror/$registry/paddock-sandbox/paddock/$version/${os}_$arch
  mkdir -p "$dir"
  # A rename, since a running apply may be using the old file.
  install -m 755 "$binary" "$dir/.new"
  mv "$dir/.new" "$dir/terraform-provider-paddock_v$version"
done
echo "Installed paddock-sandbox/paddock $version in $mirror."
echo "Where an earlier build of this version was used, remove its entry from .terraform.lock.hcl and run init again."
