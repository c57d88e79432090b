# Runs a systemd user manager in new namespaces, with its own /run, /tmp and cgroup tree. $1 becomes its home.
set -eu
mount -n -t tmpfs tmpfs /run
mkdir -p /run/systemd/system "$HOME"
mount -n --bind "$1" "$HOME"
mount -n -t tmpfs tmpfs /tmp
mount -n -t tmpfs tmpfs /var/tmp
mount -n -t cgroup2 cgroup2 /sys/fs/cgroup
# Root's sandboxes look for these nodes where a system manager would have made them.
ln -s "$XDG_RUNTIME_DIR/systemd/inaccessible" /run/systemd/inaccessible

manager=/usr/lib/systemd/systemd
[ -x "$manager" ] || manager=/lib/systemd/systemd
# This shell must stay process 1: there systemd would ignore --user and set the machine's kernel limits.
# Every log target but null is the machine's too.
"$manager" --user --log-target=null &
wait $!
