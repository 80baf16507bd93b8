# As MPI libraries are packaged: a prefix of its own, which a module puts on PATH.
%global home %{_libdir}/oxshmem
%global debug_package %{nil}
# The prefix's libraries are for its own users, and liboshmem and libsma are others' names too.
%global __provides_exclude_from ^%{home}/(lib/oxshmem|nvshmem)/

Name:           oxshmem
Version:        0.1.0
Release:        1%{?dist}
Summary:        An OpenSHMEM 1.6 runtime for host memory, GPUs and networks
License:        Apache-2.0 OR MIT
Source0:        oxshmem-%{version}.tar.gz
BuildRequires:  cargo >= 1.95, gcc
Recommends:     gcc, hwloc-libs, libfabric, environment(modules)

%description
The library, its headers and commands, and plugins for networks and GPUs.
A plugin opens its vendor's library only if that is installed.

%prep
%autosetup

%build
cargo xtask build

%install
DESTDIR=%{buildroot} cargo xtask install --prefix %{home}
mkdir -p %{buildroot}%{_sysconfdir} %{buildroot}%{_datadir}/modulefiles
mv %{buildroot}%{home}/etc/oxshmem %{buildroot}%{_sysconfdir}
ln -sr %{buildroot}%{_sysconfdir}/oxshmem %{buildroot}%{home}/etc
printf '#%%%%Module\nprepend-path PATH %{home}/bin\nprepend-path PKG_CONFIG_PATH %{home}/lib/pkgconfig\n' \
    >%{buildroot}%{_datadir}/modulefiles/oxshmem

%files
%{home}
%{_datadir}/modulefiles/oxshmem
%dir %{_sysconfdir}/oxshmem
%config(noreplace) %{_sysconfdir}/oxshmem/mca-params.toml
