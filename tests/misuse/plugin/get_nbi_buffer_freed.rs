//! Safe code cannot start a get into a buffer, and so cannot free it under one.

use oxshmem_framework::{Channel, Remote, Result};

fn misuse(channel: &dyn Channel, source: Remote<'_>) -> Result<()> {
    let mut buffer = vec![0; source.len()];
    channel.get_nbi((&mut buffer[..]).into(), source)?;
    drop(buffer);
    channel.quiet()
}

fn main() {}
