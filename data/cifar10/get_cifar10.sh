#!/bin/sh
# Step 1 of `make cifar10`: downloads CIFAR-10 into this folder. Takes --archive=PATH.
root=$(dirname "$0")/../..
exec "$root/build/tools/caffe" prepare_data cifar10 --step=get --root="$root" "$@"
