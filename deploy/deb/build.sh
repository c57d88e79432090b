#!/bin/sh
# Usage, from the top of the checkout: build.sh BINARY VERSION ARCHITECTURE OUTPUT-DIRECTORY
set -eu
binary=$1 version=${2#v} architecture=$3 output=$4
umask 022

command -v dpkg-deb >/dev/null || {
	echo "dpkg-deb is needed to build the .deb: install dpkg" >&2
	exit 1
}

# A Debian version starts with a number. There ~ sorts before a release and + after it.
case $version in
[0-9]*.*) version=$(printf %s "$version" | sed -E 's/-(alpha|beta|rc)/~\1/' | tr - +) ;;
*) version=0.0.0+$(printf %s "$version" | tr - +) ;;
esac

root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"

put() {
	mkdir -p "$(dirname "$root/$3")"
	install -m "$1" "$2" "$root/$3"
}
put 755 "$binary" usr/bin/blackwatch
for unit in blackwatch.service blackwatch-maxhold.service blackwatch-maxhold.timer; do
	put 644 "deploy/systemd/$unit" "usr/lib/systemd/system/$unit"
done
put 644 deploy/systemd/blackwatch.default etc/default/blackwatch
# A receiver's URL in the config is a credential.
put 600 deploy/systemd/config.yaml etc/blackwatch/config.yaml
put 644 deploy/systemd/rbac.yaml usr/share/blackwatch/rbac.yaml
for roles in deploy/rbac/*.yaml; do
	put 644 "$roles" "usr/share/blackwatch/rbac/${roles##*/}"
done
# The whole manual, so that its links work on a host that has lost its network.
for page in README.md CHANGELOG.md docs/*.md docs/*/*.md; do
	put 644 "$page" "usr/share/doc/blackwatch/$page"
done
put 644 LICENSE usr/share/doc/blackwatch/copyright
for script in postinst prerm postrm; do
	put 755 "deploy/deb/$script" "DEBIAN/$script"
done

printf '%s\n' /etc/blackwatch/config.yaml /etc/default/blackwatch >"$root/DEBIAN/conffiles"
cat >"$root/DEBIAN/control" <<CONTROL
Package: blackwatch
Version: $version
Architecture: $architecture
Maintainer: The Blackwatch project
Installed-Size: $(du -sk "$root" | cut -f1)
Recommends: dbus
Section: admin
Priority: optional
Homepage: https://github.com/blackwatch-dev/blackwatch
Description: watchdog for Kubernetes control planes
 Watches a control plane from outside, names the cause when a dependency goes
 black, holds or restarts the controllers that depend on it, and afterwards
 puts back exactly what was there.
CONTROL

# Every dpkg reads gzip; Ubuntu's default, zstd, fails on older Debian.
dpkg-deb --root-owner-group -Zgzip --build "$root" "$output/blackwatch_${version}_$architecture.deb"
