//! The manual's commands, run against an installed prefix in a cluster of namespaces.

use std::fs;
use std::io::{Write, stderr};
use std::path::Path;
use std::sync::LazyLock;

use oxshmem_tests::kernels::toolkit;
use oxshmem_tests::manual::{Runner, blocks, left_to};
use oxshmem_tests::{Shell, repository, target_directory};
use regex::Regex;

/// What the pages take for granted: a prefix, the examples, and programs of the reader's own.
const READER: &str = r#"
cd
cp -a "$INSTALLED" prefix
export PREFIX=$PWD/prefix
export PATH=$PREFIX/bin:$PATH
ln -s "$CHECKOUT/examples" .
oshcc examples/hello.c -o program
cat >both.c <<'END'
#include <mpi.h>
#include <shmem.h>
int main(void) { MPI_Init(0, 0); shmem_init(); shmem_finalize(); return MPI_Finalize(); }
END
"#;

/// What a site would have set up, for the cluster's rig.
const SITE: &str = r#"
rsh=$CHECKOUT/tests/rigs/cluster/rsh
ssh() { "$rsh" "$@"; }
export OMPI_MCA_plm_rsh_agent=$rsh OMPI_MCA_rmaps_base_oversubscribe=1
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
"#;

fn pages() -> Vec<String> {
    let docs = fs::read_dir(repository().join("docs")).unwrap();
    let docs = docs.map(|file| format!("docs/{}", file.unwrap().file_name().display()));
    let pages = docs.chain(["README.md".into()]);
    let is_page = |page: &String| page.ends_with(".md") && repository().join(page).exists();
    pages.filter(is_page).collect()
}

fn installed() -> &'static Path {
    static PREFIX: LazyLock<Box<Path>> = LazyLock::new(|| {
        let prefix = target_directory().join("test-prefix");
        let script = r#"rm -rf "$PREFIX"; cargo xtask install --prefix "$PREFIX""#;
        let admin = Shell::default();
        let install = admin.script_with_cargo(script).env("PREFIX", &prefix);
        install.run().assert_success();
        prefix.into()
    });
    &PREFIX
}

#[test]
fn each_page_runs_from_top_to_bottom() {
    let (mut pages_run, mut failures) = (0, String::new());
    for page in pages() {
        let ours = blocks(&page).into_iter();
        let ours = ours.filter(|block| block.runner == Runner::Page);
        let script = String::from_iter(ours.map(|block| block.script));
        if script.is_empty() {
            continue;
        }
        let reader = Shell::default();
        let process = reader.script_in("cluster", &format!("{SITE}{READER}{script}"));
        let outcome = process.env("INSTALLED", installed()).run();
        pages_run += 1;
        if !outcome.status.success() {
            failures += &format!("=== {page}\n{}{}", outcome.stdout, outcome.stderr);
        }
    }
    assert!(
        pages_run > 0 && failures.is_empty(),
        "{failures}\ntests/src/manual.rs says how to mark a block that cannot run here"
    );
}

#[test]
fn the_other_blocks_are_accounted_for() {
    for page in pages() {
        for block in blocks(&page) {
            let place = format!("{page}:{}", block.line);
            match block.runner {
                Runner::Page => {}
                Runner::Test(test) => {
                    let (file, name) = test.split_once("::").unwrap_or_default();
                    let file = repository().join(format!("tests/tests/{file}.rs"));
                    let source = fs::read_to_string(file).unwrap_or_default();
                    let exists = source.contains(&format!("fn {name}("));
                    assert!(exists, "{place} is left to {test}, which does not exist");
                }
                // Not by `eprintln`, which the harness hides.
                Runner::Nobody { reason } => {
                    writeln!(stderr(), "not run: {place}: {reason}").unwrap();
                }
            }
        }
    }
}

/// The targets of a page's links, and the anchors that GitHub gives its headings.
fn links_and_anchors(page: &Path) -> (Vec<String>, Vec<String>) {
    let regex = |pattern| Regex::new(pattern).unwrap();
    let text = fs::read_to_string(page).unwrap();
    let text = regex("(?s)```.*?```").replace_all(&text, "");
    let found = |pattern| {
        Vec::from_iter(
            regex(pattern)
                .captures_iter(&text)
                .map(|it| it[1].to_owned()),
        )
    };
    let anchor = |title: &String| {
        let title = title.to_lowercase().replace(' ', "-");
        title.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
    };
    (
        found(r"\]\(([^):]+)\)"),
        found("(?m)^#+ (.*)").iter().map(anchor).collect(),
    )
}

#[test]
fn the_installed_manual_has_no_dead_link_and_its_index_has_every_page() {
    let (root, mut dead) = (installed().join("share/doc/oxshmem"), Vec::new());
    let (index, _) = links_and_anchors(&root.join("docs/README.md"));
    for page in pages().into_iter().chain(["CHANGELOG.md".into()]) {
        let name = page.strip_prefix("docs/").filter(|&it| it != "README.md");
        assert!(
            name.is_none_or(|it| index.contains(&it.into())),
            "the index lacks {page}"
        );
        let page = root.join(page);
        for link in links_and_anchors(&page).0 {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            if !target.exists()
                || !(anchor.is_empty() || links_and_anchors(&target).1.contains(&anchor.into()))
            {
                dead.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(dead.is_empty(), "{dead:#?}");
}

#[test]
fn the_readme_runs_an_example() {
    let [script] = left_to("README.md", "manual::the_readme_runs_an_example");
    let reader = Shell::default();
    let outcome = reader.script_with_cargo(&script).run().assert_success();
    assert!(
        outcome.stdout.contains("on 4 PEs") && outcome.stdout.ends_with(", correct\n"),
        "{outcome}"
    );
}

#[test]
fn the_example_plugin_is_tried() {
    let [script] = left_to("docs/plugins.md", "manual::the_example_plugin_is_tried");
    let script = script.replace("./program", "~/program");
    let script = format!("{READER}cd \"$CHECKOUT\"\n{script}");
    let reader = Shell::default();
    let process = reader.script_with_cargo(&script);
    let outcome = process.env("INSTALLED", installed()).run().assert_success();
    assert!(outcome.stdout.contains("spml_reorder_seed"), "{outcome}");
    assert!(outcome.stdout.contains("PE 3 of 4"), "{outcome}");
}

#[test]
fn an_nvshmem_program_builds_as_it_is() {
    let [script] = left_to(
        "docs/nvshmem.md",
        "manual::an_nvshmem_program_builds_as_it_is",
    );
    let script = format!(
        r#"{READER}
PATH=$TOOLKIT/bin:$PATH
export LIBRARY_PATH=$TOOLKIT/lib
{script}
nvcc -I$NVSHMEM_HOME/include examples/nvshmem_ring.cu -L$NVSHMEM_HOME/lib -lnvshmem -o older
cmake -S "$CHECKOUT/tests/programs/nvshmem" -B build -DCMAKE_CUDA_ARCHITECTURES=90
cmake --build build
readelf --dynamic ring older build/ring | grep NEEDED
ldd ring older build/ring"#
    );
    let reader = Shell::default();
    let process = reader.script(&script).env("TOOLKIT", toolkit("."));
    let outcome = process.env("INSTALLED", installed()).run().assert_success();
    assert_eq!(
        outcome.stdout.matches("[liboxshmem.so.1]").count(),
        3,
        "{outcome}"
    );
    assert_eq!(
        outcome.stdout.matches("liboxshmem.so.1 => /").count(),
        3,
        "{outcome}"
    );
    assert!(!outcome.stdout.contains("[libnvshmem"), "{outcome}");
}
