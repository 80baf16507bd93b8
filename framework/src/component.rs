//! What all components have in common.

use std::sync::Arc;

use oxshmem_params::Params;

use crate::plugin::Loadable;
use crate::{Host, Result};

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

/// An interface that components implement. A framework has one or two.
pub trait Framework: Loadable + Send + Sync + 'static {
    /// Its framework's name, which selects its components and starts their parameters.
    const NAME: &'static str;
    /// Its own name, as [`plugin!`](crate::plugin) and manifests spell it.
    const INTERFACE: &'static str;
}
