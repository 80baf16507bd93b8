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
struct Faulty(FaultyParams);

impl Component for Faulty {
    type Params = FaultyParams;

    fn query(params: FaultyParams, _: Arc<dyn Host>) -> Result<Self> {
        match params.fault {
            Fault::Decline => Err(Error::declined("no device is plugged in")),
            Fault::PanicInQuery => panic!("the query broke"),
            Fault::ShowParams => Err(Error::failed(format_args!("{params:?}"))),
            _ => Ok(Self(params)),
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

    fn open_channel(&self, _: Sharing) -> Result<Arc<dyn Channel>> {
        Ok(Arc::new(self.clone()))
    }
}

impl Channel for Faulty {
    fn put(&self, dest: Remote<'_>, source: Span<'_>) -> Result<()> {
        assert!(self.0.fault != Fault::PanicInPut, "the transport broke");
        dest.mapped()?.copy_from(source);
        Ok(())
    }

    fn get(&self, dest: SpanMut<'_>, source: Remote<'_>) -> Result<()> {
        dest.copy_from(source.mapped()?.read_only());
        Ok(())
    }

    fn quiet(&self) -> Result<()> {
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        Ok(())
    }
}

plugin! {
    /// Copies like shm, until told to fail.
    spml "faulty" => Faulty, priority 1;
}
