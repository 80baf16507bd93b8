//! Safe code cannot vouch for an address.

use oxshmem_framework::{Block, Error, Result, Ticket};

struct Wild;

impl Block for Wild {
    fn address(&self) -> Result<usize> {
        Ok(0x1000)
    }

    fn commit(&self, _: usize) -> Result<()> {
        Ok(())
    }

    fn resident(&self) -> Result<usize> {
        Ok(0)
    }

    fn export(&self) -> Result<Ticket> {
        Err(Error::unsupported("it is private"))
    }
}

fn main() {}
