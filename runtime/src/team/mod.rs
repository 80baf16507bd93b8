//! What PEs do together: teams, allocation and spaces. It knows nothing of how the job began.

mod active_sets;
mod agree;
mod allocate;
mod handles;
mod meetings;
mod participants;
mod slots;
mod spaces;

pub(crate) use self::agree::agree;
pub(crate) use self::allocate::{Wanted, allocate, reallocate};
pub use self::handles::TeamHandle;
pub(crate) use self::handles::{Team, Teams};
pub use self::participants::{ActiveSet, Participants};
pub(crate) use self::spaces::{create_space, destroy_space, is_far};
