#!/bin/sh
# Installs the servers, the browser, the sandbox and the C compiler that the live tests start, if they are missing.
set -eu
cd "$(dirname "$0")/.."

missing=
command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || missing=postgresql
command -v pgbouncer >/dev/null || [ -x /usr/sbin/pgbouncer ] || missing="$missing pgbouncer"
command -v chromium >/dev/null || missing="$missing chromium"
command -v bwrap >/dev/null || missing="$missing bubblewrap"
command -v cc >/dev/null || missing="$missing gcc libc6-dev"
if [ -n "$missing" ]; then
    [ "$(id -u)" = 0 ] && sudo= || sudo=sudo
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing
fi

if ! command -v temporal >/dev/null && [ ! -x .tools/temporal/bin/temporal ]; then
    installer=$(command -v micromamba || command -v mamba || command -v conda) || {
        echo "Put the temporal CLI on the PATH, or install micromamba so that it can come from conda-forge." >&2
        exit 1
    }
    "$installer" create --yes --quiet --prefix "$PWD/.tools/temporal" --channel conda-forge temporalio-cli
fi
