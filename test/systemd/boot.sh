# Runs a systemd user manager in new namespaces, with its own /run, cgroup tree and units.
set -eu
mount -n -t tmpfs tmpfs /run
mkdir -p /run/systemd/system /run/test
mount -n --bind "$HOME" /run/test
mount -n -t cgroup2 cgroup2 /sys/fs/cgroup
manager=/usr/lib/systemd/systemd
[ -x "$manager" ] || manager=/lib/systemd/systemd
# This shell must stay process 1: there systemd would ignore --user and set the machine's kernel limits.
# Its other log targets are the machine's: the console, the kernel's buffer, syslog.
"$manager" --user --log-target=null &
wait $!
