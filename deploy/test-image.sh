#!/usr/bin/env bash
# Builds the Dockerfile on a fresh Debian base, and runs the pods' tests in the result.
# Needs what test.sh needs, buildah, debootstrap and 8 GB of disk. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
trap 'rm -rf --one-file-system "$scratch"' EXIT
export BUILDAH_ISOLATION=chroot
buildah() { command buildah --storage-driver vfs --root "$scratch/storage" --runroot "$scratch/state" "$@"; }

debootstrap --variant=minbase --include=python3,python3-venv bookworm "$scratch/base" >/dev/null
# pip trusts what this machine trusts, so that it works behind a proxy.
install -m 644 /etc/ssl/certs/ca-certificates.crt "$scratch/base/etc/trusted.crt"
base=$(buildah from scratch)
buildah add --quiet "$base" "$scratch/base" /
buildah config --env PIP_CERT=/etc/trusted.crt --env PATH=/usr/sbin:/usr/bin "$base"
buildah commit --quiet --rm "$base" debian-base

buildah build --pull-never --build-arg BASE=debian-base --file deploy/Dockerfile --tag gddist .
buildah inspect --type image gddist >"$scratch/image.json"
root=$(buildah mount "$(buildah from --pull-never gddist)")
du --summarize --human-readable "$root/opt/gddist"
GDDIST_TEST_IMAGE_ROOT=$root GDDIST_TEST_IMAGE_JSON=$scratch/image.json deploy/test.sh -k "not test_chart" "$@"
