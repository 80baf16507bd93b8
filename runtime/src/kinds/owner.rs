//! The owner of kinds: one initialization of the runtime.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, Weak};

use oxshmem_framework as framework;
use oxshmem_framework::{DeviceChoice, DeviceClass, ErrorKind, Host, Job, Registry, Spml};

use super::{Cause, Error, Gpu, Kind, Result, pins, refuse};
use crate::launcher::Launcher;
use crate::mca::{Components, JobHost};
use crate::world::NOT_INITIALIZED;
use crate::{context, direct, lock};

pub(crate) struct Owner {
    /// Counted from 1.
    pub number: u32,
    pub registry: Registry,
    pub pins_host_memory: bool,
    job: Job,
    launcher: Launcher,
    /// Weak, since a Rust program's kind may outlive them.
    spmls: Vec<Weak<dyn Spml>>,
    classes: Mutex<BTreeMap<String, Arc<dyn DeviceClass>>>,
    kinds_made: AtomicU32,
}

static CURRENT: Mutex<Option<Arc<Owner>>> = Mutex::new(None);
static GPUS: Mutex<Vec<Weak<Gpu>>> = Mutex::new(Vec::new());
static HAS_DEVICES: AtomicBool = AtomicBool::new(false);

/// Whether this initialization has made a device kind, so that a local buffer may be on a device.
#[inline]
pub(crate) fn has_devices() -> bool {
    HAS_DEVICES.load(SeqCst)
}

/// With a device kind they would copy its buffers with the CPU, and fence without its queues.
pub(crate) fn close_fast_paths() {
    direct::close();
    context::withdraw_bare_contexts();
}

fn live_gpus() -> Vec<Arc<Gpu>> {
    lock(&GPUS).iter().filter_map(Weak::upgrade).collect()
}

impl Kind {
    /// Whether this initialization knows it. Otherwise its memory would be taken for the host's.
    pub(crate) fn is_current(&self) -> bool {
        let is_live = |gpu| live_gpus().iter().any(|it| std::ptr::eq(&**it, gpu));
        self.gpu().is_none_or(|gpu| is_live(gpu) && has_devices())
    }
}

/// Asks the driver of each live kind. A sibling's kind serves for a device that has none.
pub(super) fn device_of(address: usize) -> framework::Result<Option<Arc<Gpu>>> {
    let (gpus, mut sibling) = (live_gpus(), None);
    let is_alone = gpus.len() == 1;
    for gpu in gpus {
        if gpu.device.owns(address)? {
            if is_alone || gpu.holds(address) {
                return Ok(Some(gpu));
            }
            sibling.get_or_insert(gpu);
        }
    }
    Ok(sibling)
}

impl Owner {
    /// Opens no plugin: a class is loaded when the program first names it.
    pub fn begin(registry: Registry, job: Job, launcher: Launcher, components: &Components) {
        static OWNERS: AtomicU32 = AtomicU32::new(0);
        *lock(&CURRENT) = Some(Arc::new(Self {
            number: OWNERS.fetch_add(1, Relaxed) + 1,
            registry,
            pins_host_memory: components.pin_host_memory,
            job,
            launcher,
            spmls: components.spmls.iter().map(Arc::downgrade).collect(),
            classes: Mutex::default(),
            kinds_made: AtomicU32::new(0),
        }));
    }

    pub fn settle_devices() {
        live_gpus().iter().for_each(|gpu| gpu.settle());
    }

    pub fn end() {
        // A Rust program's kind may outlive the heap.
        Self::settle_devices();
        pins::forget_heaps();
        lock(&CURRENT).take();
        lock(&GPUS).clear();
        HAS_DEVICES.store(false, SeqCst);
    }

    pub fn current() -> Result<Arc<Self>> {
        match &*lock(&CURRENT) {
            Some(owner) => Ok(owner.clone()),
            None => refuse!(State, "{NOT_INITIALIZED}"),
        }
    }

    /// What a component is given to talk to the runtime.
    pub fn host(&self, framework: &'static str, component: &str) -> Arc<dyn Host> {
        Arc::new(JobHost {
            framework,
            component: component.into(),
            verbosity: self.registry.verbosity(framework),
            job: self.job,
            launcher: self.launcher,
            transport: None,
        })
    }

    /// The component of a class of devices.
    pub fn class(&self, name: &str) -> Result<Arc<dyn DeviceClass>> {
        let mut classes = lock(&self.classes);
        let name = name.to_ascii_lowercase();
        if let Some(class) = classes.get(&name) {
            return Ok(class.clone());
        }
        let unavailable = |error: framework::Error| match error.kind() {
            ErrorKind::Declined => Error::new(Cause::Unavailable, error)
                .context(format_args!("class {name:?} is not available")),
            _ => error.into(),
        };
        if self.registry.provides::<dyn framework::MemKind>(&name) {
            refuse!(
                Argument,
                "class {name:?} is host memory, which is the constant SHMEMX_KIND_HOST"
            );
        }
        let host = self.host("memkind", &name);
        let class: Arc<dyn DeviceClass> = self.registry.query(&name, host).map_err(unavailable)?;
        class.start()?;
        classes.insert(name, class.clone());
        Ok(class)
    }

    pub fn create_kind(&self, name: &str, choice: DeviceChoice) -> Result<Kind> {
        let class = self.class(name)?;
        let name = name.to_ascii_lowercase();
        let devices = class.devices()?;
        match devices.len() {
            0 => refuse!(Unavailable, "class {name:?} has no device here"),
            count if choice.native_device == 0 && choice.ordinal as usize >= count => refuse!(
                Argument,
                "there is no {name} device {}: the class has devices 0 to {}",
                choice.ordinal,
                count - 1
            ),
            _ => {}
        }
        let opening = |error: framework::Error| error.context(format_args!("{name} device"));
        let device = class.open(choice).map_err(opening)?;
        let ordinal = device.ordinal()?;
        let model = devices.get(ordinal as usize).map_or("?", String::as_str);
        let description = format!("{name} device {ordinal} ({model})");

        let mut notice = Notice {
            number: self.kinds_made.fetch_add(1, Relaxed) + 1,
            told: Vec::new(),
            log: None,
        };
        for spml in self.spmls.iter().filter_map(Weak::upgrade) {
            spml.kind_created(notice.number, &name, ordinal)
                .map_err(|error| error.context(format_args!("the spml refuses {description}")))?;
            notice.told.push(Arc::downgrade(&spml));
        }
        let log = self.host("memkind", &name);
        log.log(1, &format!("created kind {}: {description}", notice.number))?;
        notice.log = Some(log);

        let gpu = Arc::new(Gpu::new(device, name, ordinal, description, notice));
        let mut gpus = lock(&GPUS);
        gpus.retain(|gpu| gpu.strong_count() > 0);
        gpus.push(Arc::downgrade(&gpu));
        HAS_DEVICES.store(true, SeqCst);
        close_fast_paths();
        Ok(Kind(Some(gpu)))
    }
}

/// Tells of a kind's end those who heard of its beginning.
#[derive(Default)]
pub(super) struct Notice {
    pub number: u32,
    told: Vec<Weak<dyn Spml>>,
    log: Option<Arc<dyn Host>>,
}

impl Notice {
    pub fn log(&self, text: &str) {
        if let Some(log) = &self.log {
            let _ = log.log(1, text);
        }
    }
}

impl Drop for Notice {
    fn drop(&mut self) {
        // The kind is gone whatever they answer.
        for spml in self.told.iter().filter_map(Weak::upgrade) {
            let _ = spml.kind_destroyed(self.number);
        }
        self.log(&format!("destroyed kind {}", self.number));
    }
}
