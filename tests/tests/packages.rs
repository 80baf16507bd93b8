//! Each route of `docs/installing.md`, by the page's own commands.

use std::fs;
use std::sync::Once;

use oxshmem_tests::{Outcome, Shell, manual, repository, target_directory};

fn documented<const N: usize>(test: &str) -> [String; N] {
    manual::left_to("docs/installing.md", &format!("packages::{test}"))
}

fn user_with_hello() -> Shell {
    let shell = Shell::default();
    fs::copy(repository().join("examples/hello.c"), shell.path("hello.c")).unwrap();
    shell
}

/// Runs a script on a system that has no checkout.
#[track_caller]
fn elsewhere(shell: &Shell, script: &str) -> Outcome {
    let process = shell.script_in("system", script);
    process.run().assert_success()
}

#[track_caller]
fn assert_count(outcome: &Outcome, text: &str, count: usize) {
    let found = outcome.stdout.matches(text).count();
    assert_eq!(found, count, "{text:?}\n{outcome}");
}

/// Builds and runs `hello.c` after `setup`, which sets `prefix` and makes it the user's.
#[track_caller]
fn every_way_builds_a_job(shell: &Shell, setup: &str, checks: &str) -> Outcome {
    let [cmake, pkg_config] = documented("every_way_builds_a_job");
    let script = format!(
        r#"{setup}
{cmake}
{pkg_config}
oshcc hello.c -o wrapped
oshrun -n 4 ./wrapped
UCX_TLS=tcp oshrun -n 4 --mca spml ucx --mca spml_ucx_devices lo ./wrapped
for program in build/hello hello wrapped; do
    library=$(ldd $program | sed -n 's/.*liboxshmem.so.1 => \(.*\) (0x.*/\1/p')
    test "$library" -ef "$prefix/lib/liboxshmem.so.1"
done
{checks}"#
    );
    let outcome = elsewhere(shell, &script);
    assert_count(&outcome, "PE 0 of 4: hello from PE 3", 4);
    outcome
}

const SITE_SETTING: &str = "spml_shm_priority = 77";
const SHOW_SETTING: &str = "--parsable --param spml shm";
const SETTING_SHOWN: &str = "spml_shm_priority:value:77";

#[test]
fn a_prefix_works_after_a_move() {
    let shell = user_with_hello();
    let [install] = documented("a_prefix_works_after_a_move");
    let twice = format!(
        "umask 077
{install}
echo '{SITE_SETTING}' >~/oxshmem/etc/oxshmem/mca-params.toml
echo broken >~/oxshmem/include/shmem.h
{install}
test -z \"$(find ~/oxshmem ! -perm -o=r)\"
mv ~/oxshmem ~/'my tools'"
    );
    let outcome = shell.script_with_cargo(&twice).run().assert_success();
    for component in ["spml: ucx", "spml: ib", "memkind: cuda", "memkind: hip"] {
        assert_count(&outcome, &format!("MCA {component} ("), 2);
    }

    let setup = r#"prefix=~/'my tools'
export PATH=$prefix/bin:$PATH PKG_CONFIG_PATH=$prefix/lib/pkgconfig"#;
    let checks = format!(
        r#"oshrun -n 1 oshinfo {SHOW_SETTING}
oshc++ -x c++ hello.c
oshcc "$prefix/share/oxshmem/examples/heat.c"
for command in "$prefix"/bin/*; do
    man -l "$prefix/share/man/man1/${{command##*/}}.1" | grep SYNOPSIS
done
. "$prefix/share/bash-completion/completions/oshrun"
COMP_WORDS=(oshrun --hostf) COMP_CWORD=1
_oshrun oshrun --hostf oshrun
echo "completed ${{COMPREPLY[*]}}.""#
    );
    let outcome = every_way_builds_a_job(&shell, setup, &checks);
    assert_count(&outcome, SETTING_SHOWN, 1);
    assert_count(&outcome, "SYNOPSIS", 6);
    assert_count(&outcome, "completed --hostfile.", 1);
}

#[test]
fn another_installation_is_left_alone() {
    let shell = Shell::default();
    let script = "mkdir ~/bin; echo theirs >~/bin/oshrun; cargo xtask install --prefix ~";
    let outcome = shell.script_with_cargo(script).run();
    outcome.assert_failure_saying(&["bin/oshrun", "another installation"]);
    assert_eq!(shell.read("bin/oshrun"), "theirs\n");
    assert!(!shell.path("lib").exists());
}

/// A user who has the tarball and the packages at home.
fn packages_are_made() -> Shell {
    static MADE: Once = Once::new();
    let shell = user_with_hello();
    MADE.call_once(|| {
        let [dist] = documented("packages_are_made");
        shell.script_with_cargo(&dist).run().assert_success();
    });
    for file in fs::read_dir(target_directory().join("dist")).unwrap() {
        let file = file.unwrap();
        fs::copy(file.path(), shell.path(file.file_name())).unwrap();
    }
    shell
}

#[test]
fn the_tarball_is_a_prefix() {
    let [unpack] = documented("the_tarball_is_a_prefix");
    let setup = format!(
        "{unpack}
prefix=$(echo ~/oxshmem-*/)
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
echo '{SITE_SETTING}' >$prefix/etc/oxshmem/mca-params.toml
{unpack}"
    );
    let checks = format!("oshinfo {SHOW_SETTING}");
    let outcome = every_way_builds_a_job(&packages_are_made(), &setup, &checks);
    assert_count(&outcome, SETTING_SHOWN, 1);
}

#[test]
fn debian_packages_install_beside_open_mpi() {
    let [install] = documented("debian_packages_install_beside_open_mpi");
    let setup = format!("system=$PATH prefix=/usr/lib/oxshmem\n{install}");
    let checks = format!(
        r#"PATH=$system
oshinfo
echo '{SITE_SETTING}' >/etc/oxshmem/mca-params.toml
dpkg --install ./*.deb
oshinfo
oshinfo {SHOW_SETTING}
dpkg --search /usr/bin/oshrun
oshc++.oxshmem --showme
cc hello.c -I$prefix/include -L$prefix/lib -loxshmem -o no_run_path
oshrun.oxshmem -n 2 ./no_run_path
man -w oshrun.oxshmem oshinfo
dpkg --purge $(ls ./*.deb | sed 's|./||; s/_.*//')
test -z "$(find /usr/lib /usr/bin /etc -maxdepth 2 -name '*oxshmem*')""#
    );
    let outcome = every_way_builds_a_job(&packages_are_made(), &setup, &checks);
    assert_count(&outcome, "MCA spml: ucx (", 2);
    for only_later in ["spml: ib", "memkind: cuda", "memkind: hip", "memkind: ze"] {
        assert_count(&outcome, &format!("MCA {only_later} ("), 1);
    }
    assert_count(&outcome, SETTING_SHOWN, 1);
    assert_count(&outcome, "openmpi-bin: /usr/bin/oshrun\n", 1);
    assert_count(&outcome, "\nc++ -I/usr/lib/oxshmem/include ", 1);
    assert_count(&outcome, "PE 0 of 2: hello from PE 1", 1);
}

#[test]
fn only_the_verbs_package_is_under_the_gpl() {
    let shell = packages_are_made();
    let unpack = "for package in *.deb; do dpkg-deb --extract $package .; done";
    shell.script(unpack).run().assert_success();
    for part in ["", "-ucx", "-verbs", "-gpu", "-cuda", "-hip", "-ze"] {
        let text = shell.read(format!("usr/share/doc/oxshmem{part}/copyright"));
        let is_gpl = text.contains("GNU GENERAL PUBLIC LICENSE");
        assert_eq!(is_gpl, part == "-verbs", "oxshmem{part}");
        // Every part links it, through `abi_stable`.
        assert!(text.contains("generational-arena/LICENSE"), "oxshmem{part}");
    }
}
