#!/usr/bin/env bash
# Tests the chart with no container engine. Needs root, and on PATH the project's venv and the tools named below.
# Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

for tool in gddist pytest etcd kube-apiserver kubectl helm weed bwrap ip openssl setpriv socat unshare; do
  command -v "$tool" >/dev/null || { echo "$tool is not on PATH. See docs/kubernetes.md." >&2; exit 2; }
done

# In namespaces of their own, the tests reach nothing outside, and leave no process, link or file behind.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
GDDIST_TEST_ISOLATED=1 unshare --net --pid --fork --kill-child --mount-proc \
  sh -c 'mount -t tmpfs tmpfs /run && ip link set lo up && pytest deploy/tests "$@"' sh --basetemp "$scratch" "$@"
