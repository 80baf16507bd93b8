//! What all components have in common.

use std::sync::Arc;

use oxshmem_params::Params;

use crate::plugin::Loadable;
use crate::{Atomic, Ctx, Host, MemKind, Result, Spml};

/// The way into a component of any framework.
pub trait Component: Sized + Send + Sync + 'static {
    /// Its parameters, or `()`. Every component also has `_priority`.
    type Params: Params;

    /// Finds out whether the component can run here, without talking to other PEs.
    ///
    /// [`Error::declined`](crate::Error::declined) lets the next component try; any other error
    /// stops the job. `oshinfo` queries too, outside any job.
    fn query(params: Self::Params, host: Arc<dyn Host>) -> Result<Self>;
}

/// One of the four interfaces.
pub trait Framework: Loadable + Send + Sync + 'static {
    /// The name that selects its components and starts their parameters.
    const NAME: &'static str;
}

impl Framework for dyn Spml {
    const NAME: &'static str = "spml";
}

impl Framework for dyn Atomic {
    const NAME: &'static str = "atomic";
}

impl Framework for dyn MemKind {
    const NAME: &'static str = "memkind";
}

impl Framework for dyn Ctx {
    const NAME: &'static str = "ctx";
}
