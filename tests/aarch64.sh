#!/usr/bin/env bash
# Run pytest on an emulated Arm processor, with these arguments. It needs micromamba and Debian's qemu-user-static.
set -euo pipefail
cd "$(dirname "$0")/.."
prefix="$PWD/.venv-aarch64"

if [ ! -e "$prefix/bin/python-emulated" ]; then
  CONDA_OVERRIDE_GLIBC=2.28 micromamba create --quiet --yes --prefix "$prefix" --platform linux-aarch64 \
    --channel conda-forge --no-pyc python=3.11 sysroot_linux-aarch64=2.28
  # Later builds of torch for Arm bring several gigabytes of CUDA.
  python3 -m pip install --quiet --target "$prefix/lib/python3.11/site-packages" --python-version 3.11 \
    --only-binary :all: --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 --no-deps \
    torch==2.9.1 torchvision==0.24.1
  python3 -m pip install --quiet --target "$prefix/lib/python3.11/site-packages" --python-version 3.11 \
    --only-binary :all: --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 \
    --platform manylinux2014_aarch64 . pytest imagecodecs opencv-python-headless pyarrow \
    filelock fsspec jinja2 networkx sympy typing-extensions

  # Python takes this script for its own executable, so the processes that it starts are emulated too.
  cat > "$prefix/bin/python-emulated" <<SCRIPT
#!/bin/sh
exec qemu-aarch64-static -cpu neoverse-n1 -L "$prefix/aarch64-conda-linux-gnu/sysroot" -0 "\$0" "$prefix/bin/python3.11" "\$@"
SCRIPT
  chmod +x "$prefix/bin/python-emulated"
fi

NUMBA_CPU_NAME=neoverse-n1 PYTHONPATH="$PWD/src" exec "$prefix/bin/python-emulated" -m pytest "$@"
