#!/bin/sh
# The first process of the emulated Xen host's dom0. It creates the domain in /guest.cfg, and reboots
# when that has ended. xl also starts this file as the domain's device model. xen.py writes the
# files, and reads what this prints on the console.

QEMU=/usr/libexec/xen-qemu-system-i386

shut_down() {
	echo "init: $*"
	reboot -f
}

require() {
	"$@" || shut_down "cannot run $*"
}

# xl would keep QEMU's messages in a file, and would not notice QEMU's end.
device_model() {
	exec >/dev/console 2>&1
	$QEMU "$@" &
	qemu=$!
	trap 'kill $qemu; exit' HUP
	wait $qemu
	status=$?
	trap '' HUP
	if [ $status -gt 128 ]; then
		echo "init: QEMU was killed (SIG$(kill -l $status))"
	else
		echo "init: QEMU exited with status $status"
	fi
	xl destroy pmicheck
}

dom0() {
	/bin/busybox --install -s /bin
	mkdir -p /dev /proc /sys /etc/xen /var/lib/xen /var/lib/xenstored /var/lock /var/log/xen \
		/var/run/xen /var/run/xenstored
	touch /etc/xen/xl.conf
	require mount -t devtmpfs none /dev
	mkdir /dev/pts
	require mount -t devpts none /dev/pts
	require mount -t proc none /proc
	require mount -t sysfs none /sys
	for module in /modules/*; do
		require insmod "$module"
	done
	require mount -t xenfs none /proc/xen
	require xenstored
	# Xen reads its command line before it has a console, and so complains only to its ring.
	if xl dmesg | grep '^(XEN) parameter "'; then
		shut_down "Xen has refused an argument"
	fi
	require xen-init-dom0
	require xenconsoled
	require xl vcpu-pin 0 0 "${dom0_cpu-}" # From Linux's command line.
	require stty -F /dev/ttyS0 raw 115200
	# QEMU writes each character by itself, and each write to the port costs many traps into Xen.
	require mkfifo /log
	cat /log >/dev/ttyS0 &
	relay=$!
	require xl create -F /guest.cfg
	wait $relay
	shut_down "the guest has ended"
}

case $$,${1-} in
1,*) dom0 ;;
*,-xen-domid) device_model "$@" ;;
*) exec $QEMU "$@" ;; # xl asks which options it has.
esac
