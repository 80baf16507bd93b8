//! Which stretch of a ring buffer each call gets. All members make the same calls, and so agree.
//!
//! A member that has left a synchronizing call knows that all have entered it, and so that they are
//! done with every earlier stretch. A run of such calls therefore never needs a barrier.

/// Suits any element.
const ALIGN: usize = 16;

/// Positions count on past the end.
#[derive(Default)]
pub(super) struct Ring {
    end: usize,
    /// What lies before this is not in use.
    free: usize,
    /// What that becomes once the latest call is over.
    free_next: usize,
}

impl Ring {
    /// The offset of `len` bytes in a ring of `capacity`, unless the members have to meet first.
    pub fn take(
        &mut self,
        capacity: usize,
        len: usize,
        synchronizes: bool,
        has_met: bool,
    ) -> Option<usize> {
        let start = match self.end % capacity + len <= capacity {
            true => self.end,
            false => self.end.next_multiple_of(capacity),
        };
        self.free = if has_met { start } else { self.free_next };
        if start + len > self.free + capacity {
            return None;
        }
        self.free_next = if synchronizes { start } else { self.free };
        self.end = (start + len).next_multiple_of(ALIGN);
        Some(start % capacity)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_stretch_overlaps_one_that_a_member_may_still_use() {
        let (mut random, mut ring, mut in_use) =
            (fastrand::Rng::with_seed(1), Ring::default(), Vec::new());
        for _ in 0..10_000 {
            let (len, synchronizes) = (random.usize(1..=512), random.bool());
            let start = ring
                .take(1024, len, synchronizes, false)
                .unwrap_or_else(|| {
                    in_use.clear();
                    ring.take(1024, len, synchronizes, true).unwrap()
                });
            assert!(start + len <= 1024 && start % ALIGN == 0);
            assert!(
                in_use
                    .iter()
                    .all(|&(from, to)| start >= to || start + len <= from)
            );
            in_use.retain(|_| !synchronizes);
            in_use.push((start, start + len));
        }
    }

    #[test]
    fn synchronizing_calls_of_one_size_never_have_to_meet() {
        for len in [8, 300, 512] {
            let mut ring = Ring::default();
            assert!((0..100).all(|_| ring.take(1024, len, true, false).is_some()));
        }
    }
}
