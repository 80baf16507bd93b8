//! A plugin that goes wrong as its parameters say, for `tests/plugins.rs`.

#![forbid(unsafe_code)]

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use oxshmem_framework::{
    ByteSize, Channel, Component, Error, Host, Ranged, Reach, Remote, Result, Sharing, Span,
    SpanMut, Spml, enumeration, params, plugin,
};

enumeration! {
    enum Fault {
        None = "none",
        Decline = "decline",
        PanicInQuery = "panic_in_query",
        PanicInPut = "panic_in_put",
        AbortInQuery = "abort_in_query",
        DeclineInStart = "decline_in_start",
        LookUpInStart = "look_up_in_start",
        FailInOpen = "fail_in_open",
        FailInQuiet = "fail_in_quiet",
        UseAddress = "use_address",
        LookUpUnknownKey = "look_up_unknown_key",
        LookUpUnknownPe = "look_up_unknown_pe",
        PublishLate = "publish_late",
        ShowParams = "show_params",
    }
}

params! {
    #[allow(dead_code, reason = "`show_params` prints the fields")]
    struct FaultyParams {
        /// What goes wrong.
        fault: Fault = "none", level = 1;
        /// Claim to reach other nodes.
        everywhere: bool = "false", level = 9;
        /// A number.
        depth: Ranged<-5, 4096> = "256", level = 6, synonyms = ["queue"], deprecated = ["length"];
        /// A size.
        chunk: ByteSize = "1M", level = 9;
        /// A time.
        patience: Duration = "1s", level = 9;
        /// Some paths.
        places: Vec<PathBuf> = "", level = 9;
    }
}

#[derive(Clone)]
struct Faulty(FaultyParams, Arc<dyn Host>);

impl Component for Faulty {
    type Params = FaultyParams;

    fn query(params: FaultyParams, host: Arc<dyn Host>) -> Result<Self> {
        match params.fault {
            Fault::Decline => Err(Error::declined("no device is plugged in")),
            Fault::PanicInQuery => panic!("the query broke"),
            Fault::AbortInQuery => std::process::abort(),
            Fault::ShowParams => Err(Error::failed(format_args!("{params:?}"))),
            _ => Ok(Self(params, host)),
        }
    }
}

impl Spml for Faulty {
    fn reach(&self) -> Result<Reach> {
        Ok(if self.0.everywhere {
            Reach::Everywhere
        } else {
            Reach::Node
        })
    }

    fn start(&self) -> Result<()> {
        match self.0.fault {
            Fault::DeclineInStart => Err(Error::declined("the device is busy")),
            Fault::LookUpInStart => self.1.lookup(0, "port").map(drop),
            _ => Ok(()),
        }
    }

    fn open_channel(&self, _: Sharing) -> Result<Arc<dyn Channel>> {
        match self.0.fault {
            Fault::FailInOpen => Err(Error::failed("no queue is left")),
            _ => Ok(Arc::new(self.clone())),
        }
    }
}

impl Channel for Faulty {
    fn put(&self, dest: Remote<'_>, source: Span<'_>) -> Result<()> {
        assert!(self.0.fault != Fault::PanicInPut, "the transport broke");
        match self.0.fault {
            Fault::UseAddress => _ = dest.address()?,
            Fault::LookUpUnknownKey => drop(self.1.lookup(dest.pe(), "port")?),
            Fault::LookUpUnknownPe => drop(self.1.lookup(99, "port")?),
            Fault::PublishLate => self.1.publish("port", &[])?,
            _ => {}
        }
        dest.mapped()?.copy_from(source);
        Ok(())
    }

    fn get(&self, dest: SpanMut<'_>, source: Remote<'_>) -> Result<()> {
        dest.copy_from(source.mapped()?.read_only());
        Ok(())
    }

    fn quiet(&self) -> Result<()> {
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        match self.0.fault {
            Fault::FailInQuiet => Err(Error::failed("the link is down")),
            _ => Ok(()),
        }
    }
}

plugin! {
    /// Copies like shm, until told to fail.
    spml "faulty" => Faulty, priority 1;
}
