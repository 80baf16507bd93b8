//! Grows a reservation piece by piece, and has a second process import and use each piece. It is a
//! program for the reasons that `device_kit` is.
//!
//! The importer uses the device `TEST_IMPORTER_DEVICE`, by default the same one.

use std::os::fd::AsFd;
use std::process::Command;
use std::sync::Arc;
use std::{env, io, ptr};

use oxshmem_framework::{
    Amo, AmoKind, Device, DeviceChoice, DeviceClass, Error, Launch, Queue, Registry, Reservation,
    Result, SpanMut, Standalone, Ticket,
};

/// More than a device has.
const RESERVED: usize = 1 << 40;
const TEXT: &[u8] = b"what the exporter wrote";
const ADD_ONE: Amo = Amo {
    kind: AmoKind::Add,
    operand: 1,
    compare: 0,
};

struct Memory {
    queue: Arc<dyn Queue>,
    reservation: Arc<dyn Reservation>,
    device: Arc<dyn Device>,
    base: usize,
    granule: usize,
}

impl Memory {
    fn reserve(plugins: &str, class: &str, ordinal: u32) -> Result<Self> {
        let launch = Launch {
            mca: vec![("mca_base_component_path".into(), plugins.into())],
            ..Launch::default()
        };
        let registry = Registry::discover(&launch, &[], &[])?;
        let class = registry.query::<dyn DeviceClass>(class, Arc::new(Standalone::default()))?;
        class.start()?;
        let device = class.open(DeviceChoice {
            ordinal,
            ..DeviceChoice::default()
        })?;
        let reservation = device.reserve(RESERVED)?;
        Ok(Self {
            queue: device.open_queue()?,
            base: reservation.address()?,
            granule: reservation.granularity()?,
            reservation,
            device,
        })
    }

    fn span(&self, offset: usize, len: usize) -> SpanMut<'_> {
        // SAFETY: it is reserved, and only the device is given it.
        unsafe { SpanMut::new(ptr::with_exposed_provenance_mut(self.base + offset), len) }
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        let dest = self.span(offset, bytes.len());
        // SAFETY: it is complete before this returns.
        unsafe { self.queue.copy(dest, bytes.into()) }?;
        self.queue.synchronize()
    }

    fn read(&self, offset: usize, len: usize) -> Result<Vec<u8>> {
        let (mut bytes, source) = (vec![0; len], self.span(offset, len).read_only());
        // SAFETY: it is complete before this returns.
        unsafe { self.queue.copy((&mut bytes[..]).into(), source) }?;
        self.queue.synchronize().map(|()| bytes)
    }

    fn can_adopt(&self, offset: usize, len: usize) -> bool {
        // SAFETY: the buffer is dropped at once.
        unsafe { self.device.adopt(self.span(offset, len)) }.is_ok()
    }
}

/// A piece starts with a counter and a word for the importer to set, and ends with the text.
fn export(memory: &Memory, arguments: &[String]) -> Result<()> {
    let (reservation, mut offset) = (&memory.reservation, 0);
    for len in [1, 3, 2].map(|granules| granules * memory.granule) {
        assert!(memory.device.owns(memory.base + offset)? && !memory.can_adopt(offset, 1));
        reservation.commit(offset, len)?;
        assert!(memory.can_adopt(0, offset + len) && !memory.can_adopt(0, offset + len + 1));
        // SAFETY: `write` completes it.
        unsafe { memory.queue.zero(memory.span(0, offset + len)) }?;
        if offset > 0 {
            memory.write(offset - 5, TEXT)?;
            assert_eq!(memory.read(offset - 5, TEXT.len())?, TEXT, "across pieces");
        }
        memory.write(offset, &41_u64.to_ne_bytes())?;
        memory.write(offset + len - TEXT.len(), TEXT)?;

        let ticket = reservation.export(offset)?;
        let mut importer = Command::new(env::current_exe()?);
        importer.args(arguments).arg(len.to_string());
        importer.args(ticket.bytes.iter().map(u8::to_string));
        importer.stdin(ticket.descriptor.expect("a descriptor"));
        if !importer.status()?.success() {
            return Err(Error::failed("the importer failed"));
        }
        assert_eq!(memory.queue.fetch(memory.span(offset, 8), ADD_ONE)?, 42);
        assert_eq!(memory.read(offset + 8, 8)?, (len as u64).to_ne_bytes());
        offset += len;
    }
    println!("passed, in units of {} bytes", memory.granule);
    Ok(())
}

/// Maps the piece behind one of its own, twice, since released addresses must serve again.
fn import(memory: &Memory, len: usize, bytes: &[u8]) -> Result<()> {
    let (reservation, at) = (&memory.reservation, memory.granule);
    let map = |len| {
        let descriptor = Some(io::stdin().as_fd().try_clone_to_owned()?);
        let bytes = bytes.to_vec();
        reservation.import(at, len, Ticket { bytes, descriptor })
    };
    for (offset, len) in [
        (1, at),
        (0, at + 1),
        (0, 0),
        (RESERVED, at),
        (at, usize::MAX),
    ] {
        let is_refused = reservation.commit(offset, len).is_err();
        assert!(is_refused, "it committed {len} bytes at {offset}");
    }
    // SAFETY: there is no piece.
    assert!(unsafe { reservation.release(0) }.is_err() && reservation.export(0).is_err());
    reservation.commit(0, at)?;
    assert!(map(len + at).is_err(), "it mapped more than there is");
    map(len)?;
    assert!(map(len).is_err(), "it mapped over a piece");
    assert!(reservation.export(at).is_err(), "it exported a peer's");
    assert!(memory.device.owns(memory.base + at)? && !memory.can_adopt(at, 1));
    assert!(memory.can_adopt(0, at) && !memory.can_adopt(0, at + 1));
    assert_eq!(memory.queue.fetch(memory.span(at, 8), ADD_ONE)?, 41);
    // SAFETY: `fetch` left nothing under way.
    unsafe { reservation.release(at) }?;

    map(len)?;
    // SAFETY: `read` completes it.
    unsafe { memory.queue.write(memory.span(at + 8, 8), len as u64) }?;
    assert_eq!(memory.read(at + len - TEXT.len(), TEXT.len())?, TEXT);
    Ok(())
}

fn run(arguments: &[String]) -> Result<()> {
    match arguments {
        [plugins, class] => export(&Memory::reserve(plugins, class, 0)?, arguments),
        [plugins, class, len, ticket @ ..] => {
            let ordinal = env::var("TEST_IMPORTER_DEVICE").map_or(0, |it| it.parse().unwrap());
            let ticket = Vec::from_iter(ticket.iter().map(|byte| byte.parse().unwrap()));
            let memory = Memory::reserve(plugins, class, ordinal)?;
            import(&memory, len.parse().unwrap(), &ticket)
        }
        _ => panic!("usage: shared_reservation PLUGIN_DIRECTORY CLASS"),
    }
}

fn main() -> Result<(), String> {
    let outcome = run(&Vec::from_iter(env::args().skip(1)));
    outcome.map_err(|error| format!("{:?}: {error}", error.kind()))
}
