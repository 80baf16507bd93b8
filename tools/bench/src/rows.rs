//! What is measured, and against which floor.

use clap::ValueEnum;
use serde::Serialize;

use crate::socket::Pattern;

const PAGE: u64 = 4 << 10;
const MEBIBYTE: u64 = 1 << 20;
/// The kernels have the same limit.
pub const MOST_PES: u16 = 4096;
/// This kernel waits 5 ms before each operation, and leaves that out of its time.
pub const LATE_FLAG: &str = "late_flag";

#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    /// Shared memory
    Shm,
    /// UCX over TCP on the loopback device
    Ucx,
    /// libfabric over TCP on the loopback device, as on Ethernet
    Ofi,
}

impl Transport {
    /// The component, if it is a network's.
    pub fn spml(self) -> Option<&'static str> {
        match self {
            Self::Shm => None,
            Self::Ucx => Some("ucx"),
            Self::Ofi => Some("ofi"),
        }
    }
}

/// The kind of job that a row needs.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Shape {
    Pair,
    /// A pair at `SHMEM_THREAD_MULTIPLE`, which would slow some libraries' other rows.
    Threaded,
    /// A pair with a large heap.
    Large,
    /// As many PEs as the user asks for.
    Team(usize),
    /// Four PEs on each of the two CPUs.
    Crowded,
    /// Ten times as many.
    Throng,
    /// A pair whose targets are in a space of host memory.
    Space,
    /// A pair that has a space on a device, and uses only the heap.
    BesideDevice,
    /// A pair with device memory.
    Device,
    /// The same with peer mapping off.
    Staged,
}

impl Shape {
    /// The program whose job serves kernels, and the one that only starts and ends.
    pub fn sources(self) -> [&'static str; 2] {
        match self {
            Self::Device | Self::Staged => ["device.c"; 2],
            _ => ["kernels.c", "empty.c"],
        }
    }

    pub fn pes(self) -> usize {
        match self {
            Self::Team(pes) => pes,
            Self::Crowded => 8,
            Self::Throng => 80,
            _ => 2,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Probe {
    Kernel(Shape, &'static str, u64),
    EmptyJob(Shape),
    Resident,
    Plugins,
    Info,
    /// An example program, by its source file.
    Application(&'static str, Mode),
    /// What each of so many objects costs, by `growth.c`.
    Growth(&'static str, usize, Cost),
}

impl Probe {
    /// Such a row compares oxshmem with itself, and so says nothing of its speed.
    pub fn is_ours_alone(self) -> bool {
        matches!(
            self,
            Self::Application(_, Mode::Check | Mode::Trace)
                | Self::Growth(..)
                | Self::Kernel(Shape::Space | Shape::BesideDevice, ..)
        )
    }

    /// Whether it is a collective on the world team.
    pub fn is_on_team(self) -> bool {
        matches!(
            self,
            Self::Kernel(
                _,
                "barrier" | "broadcast" | "reduce" | "fcollect" | "collect" | "alltoall",
                _
            )
        )
    }

    pub fn unit(self) -> &'static str {
        match self {
            Self::Resident | Self::Growth(.., Cost::Memory) => "bytes",
            _ => "ns",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cost {
    Time,
    Memory,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Plain,
    Check,
    Trace,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Floor {
    /// The kernels built on `kernels/floor/`, with this layout of flags.
    Bare(&'static str),
    /// This test of `ucx_perftest`.
    Perftest(&'static str),
    /// A bare TCP connection.
    Socket(Pattern),
    /// Our own job with no plugin to find.
    NoPlugins,
    /// Our own job, neither checked nor traced.
    ModesOff,
    /// Our own job, on the heap and with no kind open.
    Heap,
    /// Our own job, with a tenth as many objects.
    Tenth,
}

const BARE: &[Floor] = &[Floor::Bare("OWN_LINES")];
const FLAGS: &[Floor] = &[BARE[0], Floor::Bare("ONE_LINE"), Floor::Bare("COUNTER")];
/// For collectives that only move data. The first two suit any number of PEs.
const COPIES: &[Floor] = &[BARE[0], Floor::Bare("PUSH"), FLAGS[1]];

pub struct Row {
    pub name: String,
    pub probe: Probe,
    /// All are measured, and the quickest is the row's floor.
    pub floors: &'static [Floor],
}

/// Every row, in the order of the report.
pub fn all(transport: Transport) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut add = |name: &str, probe, bare| {
        let floors = match transport {
            Transport::Shm => Some(bare),
            Transport::Ucx => network_floors(probe, perftests),
            Transport::Ofi => network_floors(probe, sockets),
        };
        let name = name.to_owned();
        rows.extend(floors.map(|floors| Row {
            name,
            probe,
            floors,
        }));
    };
    let (word, sizes) = (&[][..], &[8, PAGE, MEBIBYTE][..]);
    let blocks = &[8, PAGE, 64 * PAGE, MEBIBYTE][..];
    for (kernel, sizes, floors) in [
        ("p.heap", word, BARE),
        ("p.static", word, BARE),
        ("g.heap", word, BARE),
        ("g.static", word, BARE),
        ("fetch_add.heap", word, BARE),
        ("fetch_add.static", word, BARE),
        ("compare_swap", word, BARE),
        ("put", sizes, BARE),
        ("put_stream", &[MEBIBYTE], BARE),
        ("get", sizes, BARE),
        ("message_rate", word, BARE),
        ("iput", &[PAGE], BARE),
        ("ping_pong", word, BARE),
        (LATE_FLAG, word, BARE),
        ("fetch_poll", word, BARE),
        ("lock.alone", word, BARE),
        ("lock.hand_off", word, BARE),
        ("barrier", word, FLAGS),
        ("broadcast", sizes, COPIES),
        ("reduce", &[8, PAGE, 16 * PAGE, MEBIBYTE], &FLAGS[..2]),
        ("fcollect", blocks, COPIES),
        ("collect", &blocks[..3], COPIES),
        ("alltoall", blocks, COPIES),
        ("active_set.barrier", word, FLAGS),
        ("active_set.broadcast", &[8, MEBIBYTE], COPIES),
        ("active_set.reduce", &[8, MEBIBYTE], &FLAGS[..2]),
        ("malloc_free", &[PAGE], FLAGS),
    ] {
        if sizes.is_empty() {
            add(kernel, Probe::Kernel(Shape::Pair, kernel, 8), floors);
        }
        for &bytes in sizes {
            add(
                &sized(kernel, bytes),
                Probe::Kernel(Shape::Pair, kernel, bytes),
                floors,
            );
        }
    }
    for kernel in ["iput", "iget"]
        .into_iter()
        .filter(|_| transport != Transport::Shm)
    {
        // 50,000 elements.
        add(
            &sized(kernel, 400_000),
            Probe::Kernel(Shape::Pair, kernel, 400_000),
            &[],
        );
    }
    for (name, probe) in short_operations("space", Shape::Space) {
        add(&name, probe, &[Floor::Heap]);
    }
    add(
        "random_atomics",
        Probe::Kernel(Shape::Large, "random_atomics", 8),
        BARE,
    );
    add(
        "threads",
        Probe::Kernel(Shape::Threaded, "threads", 8),
        BARE,
    );
    add(
        "barrier.crowded",
        Probe::Kernel(Shape::Crowded, "barrier", 8),
        BARE,
    );
    add(
        "fetch_poll.crowded",
        Probe::Kernel(Shape::Crowded, "fetch_poll", 8),
        BARE,
    );
    add("job.2", Probe::EmptyJob(Shape::Pair), BARE);
    add("job.8", Probe::EmptyJob(Shape::Crowded), BARE);
    add("job.plugins", Probe::Plugins, &[Floor::NoPlugins]);
    add("resident", Probe::Resident, BARE);
    add("oshinfo", Probe::Info, BARE);
    for source in ["heat.c", "gups.c", "sort.c", "work_queue.c"] {
        for (suffix, mode, floors) in [
            ("run", Mode::Plain, &[][..]),
            ("check", Mode::Check, &[Floor::ModesOff]),
            ("trace", Mode::Trace, &[Floor::ModesOff]),
        ] {
            let name = format!("{}.{suffix}", source.trim_end_matches(".c"));
            add(&name, Probe::Application(source, mode), floors);
        }
    }
    for (what, count) in [
        ("allocations", 100_000),
        ("teams", 2000),
        ("contexts", 10_000),
        ("pes", Shape::Throng.pes()),
    ] {
        for (suffix, cost) in [("time", Cost::Time), ("memory", Cost::Memory)] {
            let probe = Probe::Growth(what, count, cost);
            add(&format!("growth.{what}.{suffix}"), probe, &[Floor::Tenth]);
        }
    }
    rows
}

/// The collective rows, with `pes` PEs in place of a pair.
pub fn collectives(transport: Transport, pes: usize) -> Vec<Row> {
    let resize = |row: Row| {
        let Probe::Kernel(Shape::Pair, kernel, bytes) = row.probe else {
            return None;
        };
        (row.probe.is_on_team() || kernel.starts_with("active_set.")).then_some(Row {
            probe: Probe::Kernel(Shape::Team(pes), kernel, bytes),
            // The other layouts of flags are for a pair.
            floors: match row.floors {
                _ if pes == 2 => row.floors,
                COPIES => &COPIES[..2],
                [] | [Floor::Socket(_)] => &[],
                _ => BARE,
            },
            ..row
        })
    };
    all(transport).into_iter().filter_map(resize).collect()
}

/// The rows for device memory of a class. Only CUDA has a floor.
pub fn on_device(class: &str) -> Vec<Row> {
    let floors = if class == "cuda" { BARE } else { &[] };
    let row = |name: &str, probe| Row {
        name: format!("device.{name}"),
        probe,
        floors,
    };
    let (large, largest) = (64 * MEBIBYTE, 256 * MEBIBYTE);
    let sizes = [8, PAGE, 16 * PAGE, MEBIBYTE, 16 * MEBIBYTE, largest];
    let mut rows = Vec::new();
    for (kernel, sizes, shape) in [
        ("put", &sizes[..], Shape::Device),
        ("get", &sizes, Shape::Device),
        ("fetch_add", &[8], Shape::Device),
        ("from_heap", &[large], Shape::Device),
        ("from_malloc", &[large], Shape::Device),
        ("staged_put", &[8, large], Shape::Staged),
        ("staged_get", &[large], Shape::Staged),
    ] {
        let of_size = |&bytes| row(&sized(kernel, bytes), Probe::Kernel(shape, kernel, bytes));
        rows.extend(sizes.iter().map(of_size));
    }
    rows.push(row("job.2", Probe::EmptyJob(Shape::Device)));
    let (beside, floors) = (
        short_operations("device.beside", Shape::BesideDevice),
        &[Floor::Heap],
    );
    rows.extend(beside.map(|(name, probe)| Row {
        name,
        probe,
        floors,
    }));
    rows
}

/// Those in which the library's own work shows most.
fn short_operations(prefix: &str, shape: Shape) -> [(String, Probe); 5] {
    [
        ("p", "p.heap", 8),
        ("g", "g.heap", 8),
        ("fetch_add", "fetch_add.heap", 8),
        ("put.8", "put", 8),
        ("put.64", "put", 64),
    ]
    .map(|(name, kernel, bytes)| {
        (
            format!("{prefix}.{name}"),
            Probe::Kernel(shape, kernel, bytes),
        )
    })
}

pub fn sized(kernel: &str, bytes: u64) -> String {
    match bytes {
        MEBIBYTE.. if bytes.is_multiple_of(MEBIBYTE) => format!("{kernel}.{}M", bytes >> 20),
        PAGE.. if bytes.is_multiple_of(1 << 10) => format!("{kernel}.{}K", bytes >> 10),
        _ => format!("{kernel}.{bytes}"),
    }
}

/// A row's floors over the network, or `None` if the row is left out there.
fn network_floors(
    probe: Probe,
    of_kernel: fn(&str, u64) -> &'static [Floor],
) -> Option<&'static [Floor]> {
    Some(match probe {
        Probe::Kernel(Shape::Pair, kernel, bytes) => of_kernel(kernel, bytes),
        Probe::EmptyJob(Shape::Pair) | Probe::Resident => &[],
        // The others' millions of operations would take minutes.
        Probe::Application("heat.c", Mode::Plain) => &[],
        Probe::Application("heat.c", _) => &[Floor::ModesOff],
        _ => return None,
    })
}

fn perftests(kernel: &str, bytes: u64) -> &'static [Floor] {
    use Floor::Perftest;
    match (kernel, bytes) {
        ("p.heap" | "p.static" | "put" | "ping_pong", 8) => &[Perftest("ucp_put_lat")],
        // The target of `ucp_get` may stop polling early. A fetch-add is the same exchange.
        ("g.heap" | "g.static" | "get", 8) => &[Perftest("ucp_get"), Perftest("ucp_fadd")],
        ("fetch_add.heap" | "fetch_add.static", _) => &[Perftest("ucp_fadd")],
        ("compare_swap", _) => &[Perftest("ucp_cswap")],
        ("put_stream", _) => &[Perftest("ucp_put_bw")],
        _ => &[],
    }
}

fn sockets(kernel: &str, _: u64) -> &'static [Floor] {
    match kernel.trim_end_matches(".heap").trim_end_matches(".static") {
        "p" | "put" | "ping_pong" => &[Floor::Socket(Pattern::Put)],
        "g" | "get" | "fetch_add" | "compare_swap" => &[Floor::Socket(Pattern::Get)],
        "put_stream" => &[Floor::Socket(Pattern::Stream)],
        "broadcast" => &[Floor::Socket(Pattern::Turns)],
        "barrier" | "reduce" | "fcollect" | "collect" | "alltoall" => {
            &[Floor::Socket(Pattern::Exchange)]
        }
        _ => &[],
    }
}
