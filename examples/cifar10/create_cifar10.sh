#!/bin/sh
# Step 2 of `make cifar10`: writes the raw LevelDBs and mean.binaryproto. Takes --backend=lmdb.
root=$(dirname "$0")/../..
exec "$root/build/tools/caffe" prepare_data cifar10 --step=create --root="$root" "$@"
