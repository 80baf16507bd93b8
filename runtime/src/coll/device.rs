//! The components for collectives on device memory, which are loaded for a program's first.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use oxshmem_framework::{Call, Collectives, DeviceScoll, Framework, Verdict};

use super::Group;
use super::members::returned;
use super::storage::Storage;
use crate::base::{Result, bail};
use crate::job::Job;

/// A PE's, by falling priority, with their names.
pub(super) type Loaded = OnceLock<Result<Vec<(String, Arc<dyn DeviceScoll>)>>>;

/// What they have for one group.
#[derive(Default)]
pub(super) struct OnDevices {
    opened: OnceLock<Result<Vec<Arc<dyn Collectives>>>>,
    /// Whether all members have the same.
    agreed: OnceLock<Result<()>>,
}

fn load(job: &Job) -> Result<Vec<(String, Arc<dyn DeviceScoll>)>> {
    let host = |name: &str| job.host(<dyn DeviceScoll>::NAME, name);
    let selection = job.registry.select(&host, &mut |_, _| Ok(Verdict::More))?;
    selection
        .warnings
        .iter()
        .for_each(|it| job.launcher.link.warn(it));
    Ok(selection.chosen)
}

impl Group {
    /// Offers them a call. One on a stream must not wait, so the members compare what they have only
    /// in one that is not.
    #[cold]
    pub(super) fn run_on_devices(&self, call: &Call<'_>) -> Result<Option<usize>> {
        let (members, own) = (&self.members, &self.on_devices);
        if !matches!(members.storage, Storage::Slots(..)) {
            return Ok(None);
        }
        let loaded = members
            .common
            .device_scolls
            .get_or_init(|| load(&self.memory().job));
        let loaded = loaded.as_ref().map_err(Clone::clone)?;
        let agree = || {
            let (names, mut hasher) = (
                Vec::from_iter(loaded.iter().map(|it| &it.0)),
                DefaultHasher::new(),
            );
            names.hash(&mut hasher);
            if !self.all_give(hasher.finish())? {
                bail!(
                    "the members differ in their scoll components for device memory, and this PE has \
                     {names:?}: install the same plugins for all"
                );
            }
            Ok(())
        };
        if call.stream.is_none() {
            own.agreed.get_or_init(agree).clone()?;
        }
        let open = || {
            let each = loaded
                .iter()
                .map(|it| it.1.open(members.clone()).map_err(returned));
            each.filter_map(Result::transpose).collect()
        };
        let mut opened = own
            .opened
            .get_or_init(open)
            .as_ref()
            .map_err(Clone::clone)?
            .iter();
        opened
            .find_map(|it| it.run(call).transpose())
            .transpose()
            .map_err(returned)
    }
}
