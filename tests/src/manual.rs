//! The commands in the manual, as scripts.
//!
//! A comment on the line before a fenced block says what to do with it:
//!
//! | comment | the block is |
//! |---|---|
//! | none, and the language is `sh` | run with the rest of its page by `tests/tests/manual.rs` |
//! | `<!-- test: FILE::NAME -->` | left to that test in `tests/tests` |
//! | `<!-- not run: REASON -->` | counted aloud |
//! | `<!-- file: PATH -->` | written there, for the commands that follow it |

use std::fs;

use crate::repository;

#[derive(Debug, PartialEq, Eq)]
pub enum Runner {
    Page,
    Test(String),
    Nobody { reason: String },
}

pub struct Block {
    pub line: usize,
    pub runner: Runner,
    /// The block's commands, after ones that write the files since the previous block.
    pub script: String,
}

/// The blocks of commands on a page, which is named from the root of the repository.
pub fn blocks(page: &str) -> Vec<Block> {
    let text = fs::read_to_string(repository().join(page)).expect("a page of the manual");
    let (mut blocks, mut script, mut previous) = (Vec::new(), String::new(), "");
    let mut lines = text.lines().zip(1..);
    while let Some((text, line)) = lines.next() {
        let before = std::mem::replace(&mut previous, text).trim();
        let Some(language) = text.trim().strip_prefix("```") else {
            continue;
        };
        let body = lines.by_ref().take_while(|(text, _)| text.trim() != "```");
        let body = String::from_iter(body.map(|(text, _)| format!("{text}\n")));
        let comment = before.strip_prefix("<!-- ");
        let comment = comment.and_then(|it| it.strip_suffix(" -->")?.split_once(": "));
        let runner = match comment {
            Some(("file", path)) => {
                script += &format!("cat >{path} <<'END OF FILE'\n{body}END OF FILE\n");
                continue;
            }
            Some(("test", name)) => Runner::Test(name.into()),
            Some(("not run", reason)) => Runner::Nobody {
                reason: reason.into(),
            },
            Some(_) => panic!("{page}:{line}: {before} means nothing"),
            None if language == "sh" => Runner::Page,
            None => continue,
        };
        blocks.push(Block {
            line,
            runner,
            script: std::mem::take(&mut script) + &body,
        });
    }
    blocks
}

/// The scripts of the `N` blocks that a page leaves to `test`. Panics if there are more or fewer.
#[track_caller]
pub fn left_to<const N: usize>(page: &str, test: &str) -> [String; N] {
    let runner = Runner::Test(test.into());
    let blocks = blocks(page).into_iter().filter(|it| it.runner == runner);
    let scripts = Vec::from_iter(blocks.map(|block| block.script)).try_into();
    scripts.unwrap_or_else(|found| panic!("{page} should leave {N} blocks to {test}: {found:#?}"))
}
