//! What the targets share. A parser that is private to its crate is included by its path.

use std::path::Path;

/// Runs `test` on a file that holds `bytes`.
pub fn with_file<T>(suffix: &str, bytes: &[u8], test: impl FnOnce(&Path) -> T) -> T {
    let file = tempfile::NamedTempFile::with_suffix(suffix).unwrap();
    std::fs::write(&file, bytes).unwrap();
    test(file.path())
}

/// A remote shell takes it for one word, and for no option.
pub fn assert_is_safe(word: &str) {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    assert!(
        word.chars().all(is_safe) && !word.starts_with('-'),
        "{word:?}"
    );
}
