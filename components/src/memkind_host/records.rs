//! The list of this process's mappings of memory files.
//!
//! Fork and signal handlers read it, so it takes no lock, and a record is reused but never freed.

use std::iter;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, OnceLock, PoisonError};

use super::file::KeptFile;

pub struct Record {
    /// 0 unless the range is mapped.
    pub address: AtomicUsize,
    pub len: AtomicUsize,
    /// How many of the first bytes can be read and written.
    pub opened: AtomicUsize,
    /// Whether core dumps have those bytes.
    pub is_own: AtomicBool,
    /// A private mapping of the file's first page, from which a forked child grows its own view
    /// without needing a descriptor. 0 once it has.
    pub private_page: AtomicUsize,
    /// Only the owner keeps it.
    pub file: KeptFile,
    next: OnceLock<&'static Record>,
}

static FIRST: OnceLock<&'static Record> = OnceLock::new();

struct Spare {
    records: Vec<&'static Record>,
    /// Where the next new record is linked.
    end: &'static OnceLock<&'static Record>,
}

static SPARE: Mutex<Spare> = Mutex::new(Spare {
    records: Vec::new(),
    end: &FIRST,
});

impl Record {
    /// One whose address is 0.
    pub fn take() -> &'static Self {
        let mut spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner);
        spare.records.pop().unwrap_or_else(|| {
            let record = spare.end.get_or_init(|| {
                Box::leak(Box::new(Self {
                    address: AtomicUsize::new(0),
                    len: AtomicUsize::new(0),
                    opened: AtomicUsize::new(0),
                    is_own: AtomicBool::new(false),
                    private_page: AtomicUsize::new(0),
                    file: KeptFile::none(),
                    next: OnceLock::new(),
                }))
            });
            spare.end = &record.next;
            record
        })
    }

    /// Hides it from the handlers, and returns its private page.
    pub fn give_back(&'static self) -> usize {
        self.address.swap(0, AcqRel);
        self.file.close();
        let private_page = self.private_page.swap(0, Relaxed);
        let mut spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner);
        spare.records.push(self);
        private_page
    }

    /// Each mapping's address and record.
    pub fn all() -> impl Iterator<Item = (usize, &'static Self)> {
        iter::successors(FIRST.get(), |record| record.next.get())
            .map(|&record| (record.address.load(Acquire), record))
            .filter(|&(address, _)| address != 0)
    }
}
