//! The parameters that `--tune` sets, and the calls that each one decides.

const K: u64 = 1 << 10;

/// A kernel, and its bytes.
pub type Call = (&'static str, u64);

pub struct SwitchPoint {
    pub name: &'static str,
    pub is_for_networks: bool,
    /// With fewer PEs it decides nothing.
    pub least_pes: u64,
    /// The values to try, for a number of PEs.
    pub values: fn(u64) -> Vec<u64>,
    /// The calls that a value treats otherwise than the next lower one, for a number of PEs.
    pub calls: fn(u64, u64) -> Vec<Call>,
}

pub const ALL: [SwitchPoint; 4] = [
    SwitchPoint {
        name: "scoll_sm_flat_members",
        is_for_networks: false,
        least_pes: 3,
        values: |pes| vec![pes - 1, pes],
        calls: |_, _| vec![("barrier", 8), ("reduce", 8)],
    },
    SwitchPoint {
        name: "scoll_sm_reduce_split",
        is_for_networks: false,
        least_pes: 2,
        values: |_| doublings(256, 256 * K),
        calls: |value, pes| vec![("reduce", under(value / pes))],
    },
    SwitchPoint {
        name: "scoll_basic_eager_limit",
        is_for_networks: true,
        least_pes: 2,
        values: |_| doublings(4 * K, 64 * K),
        calls: |value, pes| {
            let copies = u64::from(pes.next_power_of_two().ilog2());
            vec![
                ("broadcast", under(value)),
                ("reduce", under(value / copies)),
            ]
        },
    },
    SwitchPoint {
        name: "scoll_basic_chunk",
        is_for_networks: true,
        least_pes: 3,
        values: |_| doublings(32 * K, 1024 * K),
        calls: |_, _| vec![("broadcast", 512 * K), ("broadcast", 2048 * K)],
    },
];

fn doublings(least: u64, most: u64) -> Vec<u64> {
    (least.ilog2()..=most.ilog2())
        .map(|power| 1 << power)
        .collect()
}

/// Whole words, midway between a limit and its half.
fn under(limit: u64) -> u64 {
    (limit * 3 / 4 / 8).max(1) * 8
}
