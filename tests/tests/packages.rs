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
oshrun -n 4 --mca spml ofi ./wrapped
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
    for component in [
        "spml: ofi",
        "spml: ucx",
        "spml: ib",
        "memkind: cuda",
        "memkind: hip",
    ] {
        assert_count(&outcome, &format!("MCA {component} ("), 2);
    }

    let setup = r#"prefix=~/'my tools'
export PATH=$prefix/bin:$PATH PKG_CONFIG_PATH=$prefix/lib/pkgconfig"#;
    let checks = format!(
        r#"oshrun -n 1 oshinfo {SHOW_SETTING}
oshc++ -x c++ hello.c
for name in oshmem sma; do
    cc hello.c "-I$prefix/include" "-L$prefix/lib" -l$name -o other_name
    readelf --dynamic other_name | grep -F liboxshmem.so.1
done
printf "include 'mpp/shmem.fh'\ncall shmem_init()\nend\n" >empty.f90
oshfort empty.f90
oshcc "$prefix/share/oxshmem/examples/heat.c"
for command in oshcc oshc++ oshrun oshinfo oshtrace oshbench; do
    man -l "$prefix/share/man/man1/$command.1" | grep SYNOPSIS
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
fn a_staged_prefix_serves_a_vendor() {
    let shell = user_with_hello();
    let [stage] = documented("a_staged_prefix_serves_a_vendor");
    shell.script_with_cargo(&stage).run().assert_success();
    let plugins = shell.path("stage/opt/oxshmem/lib64/oxshmem");
    assert!(
        plugins.join("liboxshmem_ofi_rma.so").exists()
            && !plugins.join("liboxshmem_ucx_rma.so").exists()
    );

    let [new_crate, in_rust, guide] = manual::left_to(
        "docs/plugins.md",
        "packages::a_staged_prefix_serves_a_vendor",
    );
    let script = format!(
        r#"eval "$(modulecmd bash use ~/stage/opt/oxshmem/share/modulefiles)"
eval "$(modulecmd bash load oxshmem)"
test "$(command -v oshrun)" -ef ~/stage/opt/oxshmem/bin/oshrun
oshcc hello.c -o hello
{guide}
cmake -S "$prefix/share/oxshmem/examples/c-plugin" -B build
cmake --build build
oshinfo --conform build/libcma.so
oshrun -n 2 --mca spml ofi ./hello
eval cc hello.c "$(pkg-config --cflags --libs oxshmem)"
./a.out"#
    );
    let outcome = elsewhere(&shell, &script);
    assert_count(&outcome, "passed  a job", 2);
    assert_count(&outcome, "PE 0 of 4: hello from PE 3", 1);

    // The example plugin's build has most of the dependencies.
    let script = format!(
        r#"cd
export PATH=~/stage/opt/oxshmem/bin:$PATH CARGO_BUILD_BUILD_DIR=$TARGET/example-plugin CARGO_PROFILE_DEV_DEBUG=false
unset CARGO_TARGET_DIR
{new_crate}
cp "$CHECKOUT/examples/plugin/Cargo.lock" .
{in_rust}"#
    );
    let process = shell
        .script_with_cargo(&script)
        .env("TARGET", target_directory());
    let outcome = process
        .run()
        .assert_success_saying(&["PE 3: spml acme: won"]);
    assert_count(&outcome, "passed  a job", 1);
}

#[test]
fn an_rpm_is_built_and_runs_a_job() {
    let shell = user_with_hello();
    let [build] = documented("an_rpm_is_built_and_runs_a_job");
    // Packing is most of the time that it takes.
    let script = format!("echo '%_binary_payload w0.ufdio' >~/.rpmmacros\n{build}");
    shell.script_with_cargo(&script).run().assert_success();
    let script = format!(
        r#"rpm=$(echo ~/rpmbuild/RPMS/*/oxshmem-{}-*.rpm)
rpm --query --package --configfiles "$rpm"
rpm2archive - <"$rpm" | tar --extract --gzip
echo '{SITE_SETTING}' >etc/oxshmem/mca-params.toml
PATH=$HOME$(sed -n 's/^prepend-path PATH //p' usr/share/modulefiles/oxshmem):$PATH
oshcc hello.c -o hello
oshrun -n 4 ./hello
oshinfo {SHOW_SETTING}"#,
        env!("CARGO_PKG_VERSION")
    );
    let outcome = elsewhere(&shell, &script);
    assert_count(&outcome, "/etc/oxshmem/mca-params.toml\n", 1);
    assert_count(&outcome, "PE 0 of 4: hello from PE 3", 1);
    assert_count(&outcome, SETTING_SHOWN, 1);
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

#[test]
fn a_bad_prefix_is_refused_before_the_build() {
    let shell = Shell::default();
    for (option, complaint) in [
        ("--prefix ~/file/under", "cannot write to"),
        ("--prefix=~/new", "write $HOME"),
        (
            "--prefix ~/new --libdir libs",
            "none of the prefix's lib, lib64",
        ),
        ("--prefix=", "needs a directory"),
        (
            "--prefix ~/new --without ucx,gasnet",
            "\"gasnet\" is not one of",
        ),
    ] {
        let script = format!("touch ~/file; cargo xtask install {option}");
        let outcome = shell.script_with_cargo(&script).run();
        assert!(!outcome.stderr.contains("Finished"), "{outcome}");
        outcome.assert_failure_saying(&[complaint]);
    }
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
    assert_count(&outcome, "MCA spml: ofi (", 2);
    for only_later in [
        "spml: ucx",
        "spml: ib",
        "memkind: cuda",
        "memkind: hip",
        "memkind: ze",
    ] {
        assert_count(&outcome, &format!("MCA {only_later} ("), 1);
    }
    assert_count(&outcome, SETTING_SHOWN, 1);
    assert_count(&outcome, "openmpi-bin: /usr/bin/oshrun\n", 1);
    assert_count(&outcome, "\nc++ -I/usr/lib/oxshmem/include ", 1);
    assert_count(&outcome, "PE 0 of 2: hello from PE 1", 1);
}

#[test]
fn every_package_has_the_one_licence() {
    let shell = packages_are_made();
    let unpack = "for package in *.deb; do dpkg-deb --extract $package .; done";
    shell.script(unpack).run().assert_success();
    for part in [
        "", "-ofi", "-ucx", "-ucc", "-verbs", "-gpu", "-cuda", "-hip", "-ze",
    ] {
        let text = shell.read(format!("usr/share/doc/oxshmem{part}/copyright"));
        assert!(!text.contains("GNU GENERAL PUBLIC"), "oxshmem{part}");
        assert!(text.contains("oxshmem/LICENSE-MIT"), "oxshmem{part}");
        // Every part links it, through `abi_stable`.
        assert!(text.contains("generational-arena/LICENSE"), "oxshmem{part}");
    }
}

/// Commits the checkout as it is now to a repository of its own, and installs from that.
const FROM_A_SNAPSHOT: &str = r#"
snapshot() { git -c user.name=test -c user.email= --git-dir="$SNAPSHOT" "$@"; }
rm -rf "$SNAPSHOT"
snapshot init --quiet --bare
git ls-files -z --cached --others --exclude-standard |
    snapshot --work-tree=. update-index --add --remove -z --stdin
# With a fixed date, the same sources are the same commit and are not compiled again.
GIT_COMMITTER_DATE='@0 +0000' snapshot --work-tree=. commit --quiet -m snapshot --date='@0 +0000'
commit=$(snapshot rev-parse HEAD)
named=$SNAPSHOT/$commit
ln -s . "$named"
cd
unset CARGO_TARGET_DIR
export URL=file://$named CARGO_INSTALL_ROOT=$HOME PATH=$HOME/bin:$PATH
"#;

#[test]
fn cargo_alone_runs_a_rust_job() {
    let [install, build] = manual::left_to("docs/rust.md", "packages::cargo_alone_runs_a_rust_job");
    // Each step reuses the dependencies of an earlier build. What it cannot is not optimized.
    let script = format!(
        r#"{FROM_A_SNAPSHOT}
for crate in oxshmem oxshmem-{{abi,bootstrap,components,framework,manual,params,tools}} rustix toml; do
    echo "profile.release.package.$crate.opt-level = 0"
    # `cargo install` takes what it built from another commit for fresh, unless the profile differs.
    [[ $crate != oxshmem* ]] || echo "profile.release.package.$crate.codegen-units = $((16 + 0x${{commit:0:4}}))"
done >quick.toml
cargo() {{ command cargo "$@" --config ~/quick.toml; }}
export CARGO_BUILD_BUILD_DIR=$TARGET
{install}
export CARGO_BUILD_BUILD_DIR=$TARGET/example-plugin CARGO_PROFILE_DEV_DEBUG=false
cp "$CHECKOUT/Cargo.lock" .
{build}"#
    );
    let shell = user_with_hello();
    let full = shell.script_with_cargo("cargo xtask install --prefix ~/full");
    full.run().assert_success();
    let process = shell.script_with_cargo(&script);
    let process = process.env("SNAPSHOT", target_directory().join("snapshot.git"));
    let outcome = process.env("TARGET", target_directory()).run();
    assert_count(&outcome.assert_success(), "PE 3 of 4\n", 1);

    let run = |script: &str| {
        let script = format!("PATH=~/bin:$PATH\nexport UCX_TLS=tcp UCX_NET_DEVICES=lo\n{script}");
        shell.script_in("system", &script).run()
    };
    assert_count(&run("hello/target/debug/hello"), "PE 0 of 1\n", 1);
    // The working directory is no prefix, though it has a `bin/oshtrace`.
    let traced = "mkdir -p job/bin; cd job; ln -s /bin/false bin/oshtrace
OXSHMEM_MCA_shmem_trace=trace.json ~/hello/target/debug/hello";
    run(traced).assert_success_saying(&["wrote", "trace.html"]);
    assert_count(&run("oshinfo"), "`cargo install` brings none", 1);
    run("oshcc hello.c").assert_failure_saying(&["`cargo install` brings no C library"]);
    let over_ucx = "oshrun -n 2 --mca spml ucx hello/target/debug/hello";
    run(over_ucx).assert_failure_saying(&["no plugins were found", "OXSHMEM_PREFIX"]);
    for with_plugins in ["full/bin/", "OXSHMEM_PREFIX=full "] {
        let outcome = run(&format!("{with_plugins}{over_ucx}")).assert_success();
        assert_count(&outcome, "PE 1 of 2\n", 1);
    }
}
