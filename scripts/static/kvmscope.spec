# scripts/build-rpm builds this. The package needs no other, not even a shell, so it fits every
# distribution that uses RPM.
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w6.xzdio
%global _binary_filedigest_algorithm 8

Name: kvmscope
Version: %{kvmscope_version}
Release: 1
Summary: Says why a KVM guest is slow, stuck or dead
# NOTICES.txt has all the licences of the libraries that are built in.
License: MIT AND LGPL-2.1-or-later AND LGPL-2.1-only AND LGPL-3.0-or-later AND BSD-2-Clause AND BSD-3-Clause AND Zlib
AutoReqProv: no

%description
kvmscope records KVM's tracepoints, accounts for all of a VM's time, and names
the task, limit or device that took it. Its service keeps a history and exports
metrics for Prometheus.

%install
cd %{_topdir}/project
usr=%{buildroot}/usr
install -D -m 755 %{_topdir}/static/kvmscope $usr/bin/kvmscope
install -D -m 644 -t $usr/lib/systemd/system data/monitoring/kvmscope.service
install -D -m 644 -t $usr/share/man/man1 man/*.1
gzip -9n $usr/share/man/man1/*
install -D -m 644 data/completion/kvmscope.bash $usr/share/bash-completion/completions/kvmscope
install -D -m 644 -t $usr/share/zsh/site-functions data/completion/_kvmscope
install -D -m 644 -t $usr/share/kvmscope data/history/history.sql docs/schema.json \
  data/monitoring/alerts.yml data/monitoring/dashboard.json data/monitoring/listen.conf
install -D -m 644 -t $usr/share/licenses/kvmscope LICENSE %{_topdir}/static/NOTICES.txt

# Tracing costs every guest a little, so the operator turns the service on. The folder of its metrics
# is not one of the files, since node_exporter's package may have it with another mode.
%post -p <lua>
posix.mkdir("/var")
posix.mkdir("/var/lib")
posix.mkdir("/var/lib/prometheus")
posix.mkdir("/var/lib/prometheus/node-exporter")
if posix.access("/run/systemd/system") then
  os.execute("systemctl daemon-reload; systemctl try-restart kvmscope.service")
end

%preun -p <lua>
-- The second argument is the number of versions that remain.
if tonumber(arg[2]) == 0 and posix.access("/run/systemd/system") then
  os.execute("systemctl disable --now kvmscope.service")
end

%files
/usr/bin/kvmscope
/usr/lib/systemd/system/kvmscope.service
/usr/share/bash-completion/completions/kvmscope
/usr/share/zsh/site-functions/_kvmscope
/usr/share/kvmscope
%doc /usr/share/man/man1/*
%dir /usr/share/licenses/kvmscope
%license /usr/share/licenses/kvmscope/*
