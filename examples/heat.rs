//! Heat spreading through a square plate whose edges are held at zero.
//!
//! Each PE owns a band of rows, and after every step sends its first and last to its neighbours
//! with a signal, so the loop needs no barrier. Only those halos are symmetric. The plate starts as
//! a product of sines, which each step shrinks by a known factor; the program checks its answer
//! against that.

use std::error::Error;
use std::f64::consts::PI;

use oxshmem::{Cmp, Job, Local, Signal, SymArray, SymCell, op};

const SIDE: usize = 256;
const STEPS: u64 = 1000;
const RATE: f64 = 0.2;
const ANGLE: f64 = PI / (SIDE + 1) as f64;

/// A row, with the cold edge at each end.
type Row = [f64; SIDE + 2];

fn initial(y: usize, x: usize) -> f64 {
    (y as f64 * ANGLE).sin() * (x as f64 * ANGLE).sin()
}

/// Where one neighbour's rows arrive.
struct Halo<'job> {
    /// Used in turn, since the neighbour may be a step ahead.
    rows: SymArray<'job, Row>,
    last_step: SymCell<'job, u64>,
}

impl<'job> Halo<'job> {
    fn new(job: &'job Job) -> oxshmem::Result<Self> {
        let (rows, last_step) = (job.array(2)?, job.cell(0)?);
        Ok(Self { rows, last_step })
    }

    fn send(&self, job: &Job, row: &[Row], step: u64, pe: usize) {
        let dest = &self.rows[step as usize % 2..][..1];
        job.put_signal(dest, row, &self.last_step, Signal::Set(step), pe);
    }

    fn receive(&self, row: &mut [Row], step: u64) {
        self.last_step.wait_until(Cmp::Ge, step);
        self.rows[step as usize % 2..][..1].read(row);
    }
}

/// The first and last rows of a band are its neighbours'.
fn exchange(job: &Job, [above, below]: &[Halo; 2], band: &mut [Row], step: u64) {
    let (me, last) = (job.pe(), band.len() - 1);
    let (has_above, has_below) = (me > 0, me + 1 < job.n_pes());
    if has_above {
        below.send(job, &band[1..2], step, me - 1);
    }
    if has_below {
        above.send(job, &band[last - 1..last], step, me + 1);
    }
    // Keeps the next step's signal behind this one's.
    job.fence();
    if has_above {
        above.receive(&mut band[..1], step);
    }
    if has_below {
        below.receive(&mut band[last..], step);
    }
}

fn diffuse(next: &mut [Row], now: &[Row]) {
    for (next, [up, row, down]) in next[1..].iter_mut().zip(now.array_windows()) {
        for x in 1..SIDE + 1 {
            let around = up[x] + down[x] + row[x - 1] + row[x + 1];
            next[x] = row[x] + RATE * (around - 4.0 * row[x]);
        }
    }
}

fn heat(job: &Job) -> Result<(), Box<dyn Error>> {
    let n_pes = job.n_pes();
    if n_pes > SIDE {
        return Err(format!("cannot share {SIDE} rows among {n_pes} PEs").into());
    }
    let offset = job.pe() * SIDE / n_pes;
    let rows = (job.pe() + 1) * SIDE / n_pes - offset;
    let cells = || (1..=rows).flat_map(|y| (1..=SIDE).map(move |x| (y, x)));
    let halos = [Halo::new(job)?, Halo::new(job)?];

    let mut now = vec![[0.0; SIDE + 2]; rows + 2];
    let mut next = now.clone();
    cells().for_each(|(y, x)| now[y][x] = initial(offset + y, x));
    for step in 1..=STEPS {
        exchange(job, &halos, &mut now, step);
        diffuse(&mut next, &now);
        (now, next) = (next, now);
    }

    let decay = (1.0 - 4.0 * RATE * (1.0 - ANGLE.cos())).powi(STEPS as i32);
    let errors = cells().map(|(y, x)| (now[y][x] - decay * initial(offset + y, x)).abs());
    let worst = job.world().reduce_one(op::Max, errors.fold(0.0, f64::max));
    assert!(worst < 1e-10, "the largest error is {worst:.1e}");
    if job.pe() == 0 {
        println!("{STEPS} steps on {n_pes} PEs: largest error {worst:.1e}, correct");
    }
    Ok(())
}

pub fn main() {
    oxshmem::run(heat);
}
