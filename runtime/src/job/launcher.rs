//! The launcher's store of values, as one initialization of the library uses it.

use std::sync::atomic::{AtomicU32, Ordering};

use oxshmem_bootstrap::Bootstrap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::{Error, Result};

#[derive(Clone, Copy)]
pub(crate) struct Launcher {
    pub link: &'static dyn Bootstrap,
    /// Keeps apart the keys of repeated initializations.
    generation: u32,
}

impl Launcher {
    pub fn connect() -> Result<Self> {
        static LAUNCHED: AtomicU32 = AtomicU32::new(0);
        let link = oxshmem_bootstrap::connect().map_err(Error::failed)?;
        // Not all of a launcher's PEs take part in a job that is joined.
        let generation = link
            .joined_after()
            .unwrap_or_else(|| LAUNCHED.fetch_add(1, Ordering::Relaxed));
        Ok(Self { link, generation })
    }

    /// How many initializations came before this one. All its PEs have the same.
    pub fn generation(self) -> u32 {
        self.generation
    }

    pub fn put(self, key: &str, value: &[u8]) -> Result<()> {
        self.link.put(&self.key(key), value).map_err(Error::failed)
    }

    pub fn get(self, pe: u32, key: &str) -> Result<Vec<u8>> {
        self.link.get(pe, &self.key(key)).map_err(Error::failed)
    }

    pub fn publish(self, key: &str, value: &impl Serialize) -> Result<()> {
        self.put(key, &postcard::to_stdvec(value).map_err(Error::failed)?)
    }

    pub fn lookup<T: DeserializeOwned>(self, pe: u32, key: &str) -> Result<T> {
        postcard::from_bytes(&self.get(pe, key)?)
            .map_err(|_| Error::failed(format_args!("PE {pe} runs another version of oxshmem")))
    }

    pub fn fence(self) -> Result<()> {
        self.link.fence().map_err(Error::failed)
    }

    /// For what PE 0 may not meet too. Only `oshrun` can weed out repetitions.
    pub fn warn_alone(self, text: &str) {
        match self.link.is_foreign() {
            true => self
                .link
                .report(&format!("warning: PE {}: {text}", self.link.rank())),
            false => self.link.warn(text),
        }
    }

    fn key(self, key: &str) -> String {
        format!("o{}.{key}", self.generation)
    }
}
