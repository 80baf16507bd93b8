//! Stands in for a span's copy, which the checker could not see into.

use oxshmem_framework::{Span, SpanMut};

use crate::checker;

pub trait Watched {
    fn watched_copy_from(self, source: Span<'_>);
}

impl Watched for SpanMut<'_> {
    fn watched_copy_from(self, source: Span<'_>) {
        self.copy_from(source);
        if !self.is_empty() && checker::is_payload(source.as_ptr()) {
            checker::read(source.as_ptr());
        }
        if !self.is_empty() && checker::is_payload(self.as_ptr()) {
            checker::write(self.as_ptr(), source.to_vec()[0]);
        }
    }
}
