//! Performs other PEs' messages, in the order in which each worker sent them, and answers.

use std::collections::{BTreeMap, VecDeque};

use bytemuck::bytes_of;
use oxshmem_framework::Result;

use crate::network::Network;
use crate::port::{Port, Route};
use crate::wire::{self, Header, OVERHEAD};

/// One worker of another PE. Its window bounds what is kept for it.
#[derive(Default)]
struct Caller {
    route: Option<Route>,
    expected: u64,
    /// Messages that have overtaken the expected one.
    early: BTreeMap<u64, (Header, Vec<u8>)>,
}

#[derive(Default)]
pub struct Responder {
    callers: BTreeMap<(u32, u16), Caller>,
    /// Answers that the provider has refused for now, with their PEs.
    unsent: VecDeque<(Route, u32, Vec<u8>)>,
}

impl Responder {
    /// `header` has this PE's secret.
    #[inline(always)]
    pub fn serve(
        &mut self,
        network: &Network,
        port: &mut Port,
        header: Header,
        body: &[u8],
    ) -> Result<()> {
        let caller = self.callers.entry((header.pe, header.worker)).or_default();
        if header.sequence < caller.expected {
            return Err(wire::garbled());
        } else if header.sequence > caller.expected {
            caller.early.insert(header.sequence, (header, body.into()));
            return Ok(());
        }
        if let Some(answer) = caller.perform(network, port, header, body)? {
            self.unsent.push_back(answer);
        }
        while let Some((header, body)) = caller.early.remove(&caller.expected) {
            self.unsent
                .extend(caller.perform(network, port, header, &body)?);
        }
        Ok(())
    }

    pub fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    pub fn resend(&mut self, network: &Network, port: &mut Port) {
        self.unsent
            .retain_mut(|(route, pe, answer)| !send(network, port, *route, *pe, answer));
    }
}

/// Says if that is the end of it.
#[inline(always)]
fn send(network: &Network, port: &mut Port, route: Route, pe: u32, answer: &mut Vec<u8>) -> bool {
    let outcome = port.send(route, pe, answer, false);
    outcome.map_err(|error| network.base.lose(pe, error)) != Ok(false)
}

impl Caller {
    /// Returns an answer that could not be sent yet.
    #[inline(always)]
    fn perform(
        &mut self,
        network: &Network,
        port: &mut Port,
        header: Header,
        body: &[u8],
    ) -> Result<Option<(Route, u32, Vec<u8>)>> {
        self.expected += 1;
        let (mut answer, pe, kind) = (port.spare(), network.base.job.pe, Header::ANSWERS);
        answer.extend_from_slice(bytes_of(&Header { pe, kind, ..header }));
        if header.kind == Header::GREETS {
            self.route = Some(port.route(body)?);
        } else {
            let answer = (&mut answer, network.eager + OVERHEAD);
            // SAFETY: `deregister` takes the lock of this port's worker after it removes a region.
            unsafe { wire::perform(body, answer, &*network.base.host, &network.regions) }?;
        }
        if header.kind == Header::TELLS {
            port.recycle(answer);
            return Ok(None);
        }
        let route = self.route.ok_or_else(wire::garbled)?;
        Ok((!send(network, port, route, header.pe, &mut answer))
            .then_some((route, header.pe, answer)))
    }
}
