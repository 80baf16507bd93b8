//! Safe code cannot give a span to another thread: moved, borrowed or kept.

#[path = "../thread.rs"]
mod thread;

use oxshmem_framework::SpanMut;

fn main() {
    let mut bytes = [0; 64];
    let span = SpanMut::from(&mut bytes[..]);
    thread::spawn(move || span.copy_from([1; 64][..].into()));
    thread::spawn(|| span.copy_from([2; 64][..].into()));
}

fn kept(span: SpanMut<'_>) {
    let span = span.keep();
    thread::spawn(move || span.copy_from([3; 64][..].into()));
}
