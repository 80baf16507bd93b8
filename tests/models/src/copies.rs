//! Stands in for a span's copy, which the checker and the count of transfers could not see into.

use oxshmem_framework::{Span, SpanMut};

use crate::checker;
use crate::transfers::machine;

pub trait Watched {
    fn watched_copy_from(self, source: Span<'_>);
}

impl Watched for SpanMut<'_> {
    fn watched_copy_from(self, source: Span<'_>) {
        self.copy_from(source);
        machine::read(source.as_ptr().addr(), source.len());
        machine::write(self.as_ptr().addr(), self.len());
        if !self.is_empty() && checker::is_payload(source.as_ptr()) {
            checker::read(source.as_ptr());
        }
        if !self.is_empty() && checker::is_payload(self.as_ptr()) {
            checker::write(self.as_ptr(), source.to_vec()[0]);
        }
    }
}
