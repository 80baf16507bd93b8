//! The job of one PE that a program forms when it has no launcher.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::{Bootstrap, Result, check_entry, exit_now, lock, not_published, print, streams};

#[derive(Default)]
pub(crate) struct Alone {
    entries: Mutex<BTreeMap<String, Vec<u8>>>,
}

impl Bootstrap for Alone {
    fn launcher(&self) -> &'static str {
        "none"
    }

    fn rank(&self) -> u32 {
        0
    }

    fn size(&self) -> u32 {
        1
    }

    fn neighbours(&self) -> Result<Vec<u32>> {
        Ok(vec![0])
    }

    fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        check_entry(key, value)?;
        lock(&self.entries).insert(key.to_owned(), value.to_vec());
        Ok(())
    }

    fn fence(&self) -> Result<()> {
        Ok(())
    }

    fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>> {
        let value = lock(&self.entries).get(key).filter(|_| rank == 0).cloned();
        value.ok_or_else(|| not_published(rank, key))
    }

    fn set_active(&self, active: bool) {
        if !active {
            lock(&self.entries).clear();
        }
    }

    fn abort(&self, status: i32, message: &str) -> ! {
        streams::seal();
        print(message);
        exit_now(status)
    }
}
