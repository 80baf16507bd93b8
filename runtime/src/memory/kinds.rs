//! The kinds that one initialization has opened. A class is loaded when it is first named.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};

use oxshmem_framework::{DeviceChoice, DeviceClass, ErrorKind, Framework, MemKind};

use super::fast;
use super::gpu::Gpu;
use super::kind::{Class, Kind};
use super::pins::Pinnable;
use super::segment::is_on_this_device;
use crate::base::{Cause, Error, Result, bail, lock};
use crate::job::{HOST_CLASS, Job};

pub(crate) struct Kinds {
    /// [`Kind::HOST`], with its component.
    pub host: Kind,
    pub(super) heap: Kind,
    host_classes: Mutex<Vec<Kind>>,
    device_classes: Mutex<BTreeMap<String, Arc<dyn DeviceClass>>>,
    gpus: Mutex<Vec<Weak<Gpu>>>,
    made: AtomicU32,
    pub(super) pinnable: Arc<Pinnable>,
    job: Arc<Job>,
}

fn host_kind(name: &str, component: &Arc<dyn MemKind>) -> Kind {
    Kind(Class::Host(Some(Arc::new((
        name.into(),
        component.clone(),
    )))))
}

/// Queries a component that the program has named. `what` is for the error if it declines.
pub(crate) fn query<F: Framework + ?Sized>(job: &Job, name: &str, what: &str) -> Result<Arc<F>> {
    let component = job.registry.query(name, job.host(F::NAME, name));
    component.map_err(|error| match error.kind() {
        ErrorKind::Declined => Error::new(Cause::Unavailable, error)
            .context(format_args!("{what} {name:?} is not available")),
        _ => error.into(),
    })
}

impl Kinds {
    pub(super) fn new(job: &Arc<Job>) -> Self {
        let (name, heap) = &job.components.heap_kind;
        let (host, heap) = (
            host_kind(HOST_CLASS, &job.components.host_kind),
            host_kind(name, heap),
        );
        Self {
            host_classes: Mutex::new(vec![host.clone(), heap.clone()]),
            host,
            heap,
            device_classes: Mutex::default(),
            gpus: Mutex::default(),
            made: AtomicU32::new(0),
            pinnable: Arc::default(),
            job: job.clone(),
        }
    }

    /// The kind of a class of host memory.
    pub(super) fn host_class(&self, name: &str) -> Result<Kind> {
        let mut classes = lock(&self.host_classes);
        if let Some(kind) = classes.iter().find(|kind| kind.class() == name) {
            return Ok(kind.clone());
        }
        let component = query::<dyn MemKind>(&self.job, name, "class")?;
        component.start()?;
        classes.push(host_kind(name, &component));
        Ok(classes[classes.len() - 1].clone())
    }

    /// The component of a class of devices.
    pub fn device_class(&self, name: &str) -> Result<Arc<dyn DeviceClass>> {
        let (mut classes, name) = (lock(&self.device_classes), name.to_ascii_lowercase());
        if let Some(class) = classes.get(&name) {
            return Ok(class.clone());
        }
        if name == Kind::HOST.class() {
            bail!(
                Argument,
                "class {name:?} is host memory, which is the constant SHMEMX_KIND_HOST"
            );
        } else if self.job.registry.provides::<dyn MemKind>(&name) {
            bail!(
                Argument,
                "class {name:?} is host memory, and has no devices"
            );
        }
        let class = query::<dyn DeviceClass>(&self.job, &name, "class")?;
        class.start()?;
        Ok(classes.entry(name).or_insert(class).clone())
    }

    fn is_plugins_host_class(&self, name: &str) -> bool {
        name != Kind::HOST.class() && self.job.registry.provides::<dyn MemKind>(name)
    }

    /// A plugin's host memory counts as one, so that a program can treat every class alike.
    pub fn device_count(&self, name: &str) -> Result<usize> {
        let name = name.to_ascii_lowercase();
        match self.is_plugins_host_class(&name) {
            true => self.host_class(&name).map(|_| 1),
            false => Ok(self.device_class(&name)?.devices()?.len()),
        }
    }

    pub fn open(&self, name: &str, choice: DeviceChoice) -> Result<Kind> {
        let name = name.to_ascii_lowercase();
        if self.is_plugins_host_class(&name) {
            if choice != DeviceChoice::default() {
                bail!(
                    Argument,
                    "class {name:?} is host memory, which counts as one device: give device 0"
                );
            }
            return self.host_class(&name);
        }
        let class = self.device_class(&name)?;
        let (devices, ordinal) = (class.devices()?, choice.ordinal);
        match devices.len().checked_sub(1) {
            None => bail!(Unavailable, "class {name:?} has no device here"),
            Some(last) if choice.native_device == 0 && ordinal as usize > last => bail!(
                Argument,
                "there is no {name} device {ordinal}: the class has devices 0 to {last}"
            ),
            _ => {}
        }
        let device = class
            .open(choice)
            .map_err(|error| error.context(format_args!("{name} device")))?;
        let model = devices
            .get(device.ordinal()? as usize)
            .map_or("?", String::as_str);
        let mut gpu = Gpu::new(device, &name, model, &self.pinnable)?;
        let (number, description) = (self.made.fetch_add(1, Relaxed) + 1, &gpu.description);
        gpu.notice.number = number;
        for spml in self.job.components.spmls.iter().map(|it| &it.spml) {
            let told = spml.kind_created(number, &name, gpu.ordinal);
            told.map_err(|error| error.context(format_args!("the spml refuses {description}")))?;
            gpu.notice.told.push(Arc::downgrade(spml));
        }
        gpu.notice.host = Some(self.job.host("memkind", &name));
        gpu.notice
            .log(&format!("created kind {number}: {description}"));

        let (gpu, mut gpus) = (Arc::new(gpu), lock(&self.gpus));
        gpus.retain(|gpu| gpu.strong_count() > 0);
        gpus.push(Arc::downgrade(&gpu));
        fast::admit_devices();
        Ok(Kind(Class::Device(gpu)))
    }

    /// `kind` with its component, if this initialization knows it. Otherwise a device's memory would
    /// be taken for the host's.
    pub(super) fn current(&self, kind: &Kind) -> Result<Kind> {
        match kind.shared_gpu() {
            None => self.host_class(kind.class()),
            Some(gpu) if self.live_gpus().iter().any(|it| Arc::ptr_eq(it, gpu)) => Ok(kind.clone()),
            Some(_) => bail!(State, "{kind} was opened in an earlier run: open it again"),
        }
    }

    /// Whether a component may pin the memory of `kind`. A network gets it only if it `is_far`.
    pub(super) fn may_be_pinned(&self, kind: &Kind, is_far: bool) -> Result<bool> {
        let mut spmls = self
            .job
            .components
            .spmls
            .iter()
            .filter(|it| is_far || !it.is_network);
        let is_pageable = kind
            .host_component()
            .map_or(Ok(false), MemKind::is_pageable)?;
        Ok(!is_pageable || spmls.any(|it| !it.offers.pageable))
    }

    fn live_gpus(&self) -> Vec<Arc<Gpu>> {
        lock(&self.gpus).iter().filter_map(Weak::upgrade).collect()
    }

    /// Asks the driver of each live kind. A sibling's kind serves for a device that has none.
    pub(super) fn device_of(&self, address: usize) -> Result<Option<Arc<Gpu>>> {
        let (gpus, mut sibling) = (self.live_gpus(), None);
        let is_alone = gpus.len() == 1;
        for gpu in gpus {
            if gpu.device.owns(address)? {
                if is_alone || is_on_this_device(&gpu, address) {
                    return Ok(Some(gpu));
                }
                sibling.get_or_insert(gpu);
            }
        }
        Ok(sibling)
    }

    /// Waits for every queue of every device.
    pub fn settle(&self) {
        self.live_gpus().iter().for_each(|gpu| gpu.settle());
    }

    /// Before the heaps are unmapped. A Rust program's kind may outlive them.
    pub(super) fn release_heaps(&self) {
        self.settle();
        lock(&self.pinnable).clear();
        self.live_gpus().iter().for_each(|gpu| gpu.windows.unpin());
    }
}
