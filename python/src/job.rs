//! A job, and its one-sided operations.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use oxshmem::routines::Result;
use oxshmem::routines::extensions::Handle;
use oxshmem::routines::extensions::kinds::{self, DeviceChoice};
use oxshmem::routines::hosted::{self, Amo, AmoKind};
use oxshmem::routines::setup::{self, Rendezvous, UniqueId};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::calls::{Life, Range, buffer, watched};

#[pyfunction]
pub fn unique_id(py: Python<'_>, parameters: Vec<(String, String)>) -> PyResult<Vec<u8>> {
    watched(py, None, |_| {
        setup::new_id_with(parameters).map(|id| id.0.into())
    })
}

#[pyfunction]
pub fn is_launched() -> bool {
    hosted::is_launched()
}

/// Keeps memory mapped.
#[pyclass(frozen, module = "oxshmem._native")]
pub struct Lease(#[allow(dead_code, reason = "it keeps the memory")] hosted::Lease);

#[pyclass(frozen, module = "oxshmem._native")]
pub struct Job {
    #[pyo3(get)]
    pe: u32,
    #[pyo3(get)]
    n_pes: u32,
    pub life: Arc<Life>,
    /// By class and ordinal.
    kinds: Mutex<BTreeMap<(String, u32), Handle>>,
}

fn amo(name: &str, operand: u64, compare: u64) -> PyResult<Amo> {
    let kind = match name {
        "fetch" => AmoKind::Fetch,
        "swap" => AmoKind::Swap,
        "compare_swap" => AmoKind::CompareSwap,
        "add" => AmoKind::Add,
        "and" => AmoKind::And,
        "or" => AmoKind::Or,
        "xor" => AmoKind::Xor,
        _ => {
            return Err(PyValueError::new_err(format!(
                "{name:?} is no atomic operation"
            )));
        }
    };
    Ok(Amo {
        kind,
        operand,
        compare,
    })
}

impl Job {
    /// Opens it on first use, within a call.
    pub fn kind(&self, (class, ordinal): (String, u32)) -> Result<Handle> {
        let mut kinds = self.kinds.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&known) = kinds.get(&(class.clone(), ordinal)) {
            return Ok(known);
        }
        let made = kinds::create(
            &class,
            DeviceChoice {
                ordinal,
                ..DeviceChoice::default()
            },
            0,
        )?;
        Ok(*kinds.entry((class, ordinal)).or_insert(made))
    }
}

#[pymethods]
impl Job {
    /// `place` is an id, this PE's number and the size. Without it the job is the launcher's.
    #[new]
    fn new(
        py: Python<'_>,
        parameters: Vec<(String, String)>,
        place: Option<(Vec<u8>, i32, i32)>,
    ) -> PyResult<Self> {
        let rendezvous = |(id, pe, n_pes): (Vec<u8>, _, _)| match id.try_into() {
            Ok(id) => Ok((UniqueId(id), pe, n_pes)),
            Err(_) => Err(PyValueError::new_err(
                "the id is not from oxshmem.unique_id()",
            )),
        };
        let place = place.map(rendezvous).transpose()?;
        watched(py, None, |watch| {
            let job = place.map(|(id, pe, n_pes)| Rendezvous::Id { id, pe, n_pes });
            hosted::start(parameters, job, &|| watch.check().is_err())?;
            let (pe, n_pes, _) = hosted::facts()?;
            Ok(Self {
                pe,
                n_pes,
                life: Arc::default(),
                kinds: Mutex::default(),
            })
        })
    }

    fn failure(&self, py: Python<'_>) -> PyResult<Option<String>> {
        self.life.call(py, None, || Ok(hosted::failure()))
    }

    /// If it `is_sound` it waits for the other PEs, provided that they may need it or it `always_waits`.
    fn end(
        &self,
        py: Python<'_>,
        is_sound: bool,
        always_waits: bool,
        timeout: Option<f64>,
    ) -> PyResult<()> {
        self.life.end(py, timeout, |unused| {
            let waits =
                is_sound && hosted::failure().is_none() && (always_waits || hosted::facts()?.2);
            if !waits || hosted::finalize(routine!("finalize"), unused).is_err() {
                hosted::abandon(self.life.how_to_leave(always_waits), unused);
            }
            Ok(())
        })
    }

    /// From then on that device's memory is told from the host's.
    fn open_device(&self, py: Python<'_>, device: (String, u32)) -> PyResult<()> {
        self.life.call(py, None, || self.kind(device).map(drop))
    }

    fn current_device(&self, py: Python<'_>, class: &str) -> PyResult<Option<u32>> {
        self.life.call(py, None, || kinds::current_device(class))
    }

    fn finish_current_device(&self, py: Python<'_>, class: &str) -> PyResult<()> {
        self.life
            .call(py, None, || kinds::finish_current_device(class))
    }

    fn put(
        &self,
        py: Python<'_>,
        dest: usize,
        source: Range,
        signal: Option<(usize, String, u64)>,
        pe: i32,
    ) -> PyResult<()> {
        let signal = signal
            .map(|(word, how, value)| amo(&how, value, 0).map(|amo| (word, amo)))
            .transpose()?;
        // SAFETY: the caller keeps it for the call.
        let source = unsafe { buffer(source) }?;
        self.life.call(py, None, || {
            hosted::put(routine!("put"), dest, source, signal, pe)
        })
    }

    fn get(&self, py: Python<'_>, dest: Range, source: usize, pe: i32) -> PyResult<()> {
        // SAFETY: the caller keeps it for the call.
        let dest = unsafe { buffer(dest) }?;
        self.life
            .call(py, None, || hosted::get(routine!("get"), dest, source, pe))
    }

    fn atomic(
        &self,
        py: Python<'_>,
        word: Range,
        operation: (String, u64, u64),
        fetches: bool,
        pe: i32,
    ) -> PyResult<u64> {
        let amo = amo(&operation.0, operation.1, operation.2)?;
        self.life.call(py, None, || {
            hosted::atomic(routine!("atomic"), word, amo, fetches, pe)
        })
    }

    /// `orders` says whether a value below, equal to and above the operand ends the wait.
    fn wait(
        &self,
        py: Python<'_>,
        word: Range,
        is_signed: bool,
        orders: [bool; 3],
        operand: i128,
        timeout: Option<f64>,
    ) -> PyResult<u64> {
        let number = |bits: u64| match (is_signed, word.1) {
            (false, _) => i128::from(bits),
            (true, 4) => (bits as i32).into(),
            (true, _) => (bits as i64).into(),
        };
        let is_awaited = |bits| orders[(number(bits).cmp(&operand) as isize + 1) as usize];
        self.life.call(py, timeout, || {
            hosted::wait(routine!("wait_until"), word, is_awaited)
        })
    }

    fn fence(&self, py: Python<'_>) -> PyResult<()> {
        self.life
            .call(py, None, || hosted::fence(routine!("fence")))
    }

    fn quiet(&self, py: Python<'_>) -> PyResult<()> {
        self.life
            .call(py, None, || hosted::quiet(routine!("quiet")))
    }

    fn map(&self, py: Python<'_>, address: usize, pe: i32) -> PyResult<Option<(usize, Lease)>> {
        let mapped = self
            .life
            .call(py, None, || hosted::map(routine!("map"), address, pe))?;
        Ok(mapped.map(|(address, lease)| (address, Lease(lease))))
    }
}
