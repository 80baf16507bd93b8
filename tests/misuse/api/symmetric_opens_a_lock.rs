//! `Symmetric` gives no way into a lock: its sealed method needs a key.

fn length(block: &impl oxshmem::Symmetric) -> usize {
    block.array().len()
}

fn main() {}
