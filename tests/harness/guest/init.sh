#!/bin/busybox sh
# shellcheck shell=sh
# The first process of the tests' virtual machine. It takes the host's files for its root, and then
# runs each script whose number comes over the console.
set -e
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
for module in /modules/*.ko; do
	insmod "$module"
done

mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,ro,cache=loose host /host
mount -t proc proc /host/proc
mount -t sysfs sys /host/sys
mount -o move /dev /host/dev
mkdir /host/dev/shm
ln -s /proc/self/fd /host/dev/fd
mount -t tmpfs shm /host/dev/shm
mount -t tmpfs run /host/run
mkdir /host/run/exchange
mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000 exchange /host/run/exchange
stty -echo

# shellcheck disable=SC2016
exec switch_root /host /bin/bash -c '
	echo ready
	while read -r number; do
		job=/run/exchange/$number
		bash "$job.sh" </dev/null >"$job.out" 2>"$job.err"
		echo "ended $?"
	done'
