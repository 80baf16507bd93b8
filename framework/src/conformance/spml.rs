//! The checks of an spml. PE 0 issues to itself, to its neighbour and to the farthest PE.

use super::buffer::{GUARD, LONGEST, MARGIN, pattern};
use super::host::{PES, answer};
use super::job::{Job, Region, in_parallel};
use super::{Check, Kit, checks, ensure};
use crate::Sharing::{Concurrent, Serialized};
use crate::{Channel, Error, ErrorKind, Result, Spml};

pub const CHECKS: &[Check<dyn Spml>] = checks![
    put_copies_exactly,
    get_copies_exactly,
    put_nbi_copies_exactly,
    get_nbi_copies_exactly,
    quiet_completes_everything,
    quiet_pe_completes_its_pe,
    fence_orders_puts,
    puts_arrive_with_no_further_call,
    requests_are_answered,
    regions_can_be_added,
    threads_use_their_own_channels,
    threads_share_a_concurrent_channel,
];

const LENGTHS: [usize; 15] = [
    1, 2, 3, 4, 7, 8, 9, 63, 64, 257, 1024, 4097, 8192, 65_537, LONGEST,
];
/// Of the remote and the local bytes.
const MISALIGNMENTS: [(usize, usize); 4] = [(0, 0), (1, 0), (0, 3), (5, 7)];
const THREADS: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Put,
    Get,
    PutNbi,
    GetNbi,
}

const FORMS: [Form; 4] = [Form::Put, Form::PutNbi, Form::GetNbi, Form::Get];

/// One transfer of a known pattern.
#[derive(Clone, Copy)]
struct Transfer<'a> {
    job: &'a Job,
    region: &'a Region,
    form: Form,
    from: u32,
    pe: u32,
    there: usize,
    here: usize,
    bytes: &'static [u8],
}

impl<'a> Transfer<'a> {
    fn new(job: &'a Job, region: &'a Region, form: Form, pe: u32, bytes: &'static [u8]) -> Self {
        Self {
            job,
            region,
            form,
            from: 0,
            pe,
            there: MARGIN,
            here: MARGIN,
            bytes,
        }
    }

    fn shifted(self, there: usize, here: usize) -> Self {
        Self {
            there: self.there + there,
            here: self.here + here,
            ..self
        }
    }

    fn is_put(self) -> bool {
        matches!(self.form, Form::Put | Form::PutNbi)
    }

    fn prepare(self) -> Self {
        let (local, remote) = (self.job.local(self.from), self.region.of(self.pe));
        // Unlike the guards, so that copying too much shows.
        let source = [&[0; MARGIN], self.bytes, &[0; MARGIN]].concat();
        if self.is_put() {
            local.write(self.here - MARGIN, &source);
            remote.guard(self.there, self.bytes.len());
        } else {
            remote.write(self.there - MARGIN, &source);
            local.guard(self.here, self.bytes.len());
        }
        self
    }

    fn issue(self, channel: &dyn Channel) -> Result<Self> {
        let (job, len) = (self.job, self.bytes.len());
        let remote = job.remote(self.from, self.region, self.pe, self.there, len);
        let local = job.local(self.from).span(self.here, len);
        match self.form {
            Form::Put => channel
                .put(remote, local.read_only())
                .map(|()| local.copy_from(vec![0; len][..].into())),
            // SAFETY: local buffers are freed only after every channel has been quieted.
            Form::PutNbi => unsafe { channel.put_nbi(remote, local.read_only()) },
            Form::Get => channel.get(local, remote).and_then(|()| self.compare()),
            // SAFETY: as above.
            Form::GetNbi => unsafe { channel.get_nbi(local, remote) },
        }
        .map_err(|error| self.blame(error))?;
        Ok(self)
    }

    fn compare(self) -> Result<()> {
        let (buffer, offset) = match self.is_put() {
            true => (self.region.of(self.pe), self.there),
            false => (self.job.local(self.from), self.here),
        };
        buffer.expect_guarded(offset, self.bytes)
    }

    fn verify(self) -> Result<()> {
        self.compare().map_err(|error| self.blame(error))
    }

    fn complete(self, channel: &dyn Channel) -> Result<()> {
        self.prepare().issue(channel)?;
        channel.quiet()?;
        self.verify()
    }

    fn blame(self, error: Error) -> Error {
        let Self { form, from, pe, .. } = self;
        let (len, there) = (self.bytes.len(), self.there);
        error.context(format_args!(
            "{form:?} by PE {from} of {len} bytes at offset {there} of PE {pe}"
        ))
    }
}

fn with_channel(
    kit: &Kit<dyn Spml>,
    check: impl FnOnce(&Job, &Region, &dyn Channel) -> Result<()>,
) -> Result<()> {
    Job::run(kit, kit, None, false, |job, region| {
        check(job, region, &*job.open(0, Serialized)?.transport)
    })
}

fn copies_exactly(kit: &Kit<dyn Spml>, form: Form) -> Result<()> {
    with_channel(kit, |job, region, channel| {
        for pe in 0..PES {
            for len in LENGTHS {
                for (seed, (there, here)) in MISALIGNMENTS.into_iter().enumerate() {
                    let transfer = Transfer::new(job, region, form, pe, pattern(seed + len, len));
                    transfer.shifted(there, here).complete(channel)?;
                }
            }
        }
        Ok(())
    })
}

fn put_copies_exactly(kit: &Kit<dyn Spml>) -> Result<()> {
    copies_exactly(kit, Form::Put)
}

fn get_copies_exactly(kit: &Kit<dyn Spml>) -> Result<()> {
    copies_exactly(kit, Form::Get)
}

fn put_nbi_copies_exactly(kit: &Kit<dyn Spml>) -> Result<()> {
    copies_exactly(kit, Form::PutNbi)
}

fn get_nbi_copies_exactly(kit: &Kit<dyn Spml>) -> Result<()> {
    copies_exactly(kit, Form::GetNbi)
}

/// Issues `count` small transfers, of each form that may be left outstanding, to each PE in turn.
fn burst<'a>(
    job: &'a Job,
    region: &'a Region,
    channel: &dyn Channel,
    count: usize,
    seed: usize,
) -> Result<Vec<Transfer<'a>>> {
    let transfer = |n: usize| {
        let (form, pe) = (FORMS[n / PES as usize % 3], n as u32 % PES);
        let transfer = Transfer::new(job, region, form, pe, pattern(seed + n, 1 + n % 100));
        transfer.shifted(n * 256, n * 256).prepare()
    };
    let prepared: Vec<_> = (0..count).map(transfer).collect();
    prepared.into_iter().map(|it| it.issue(channel)).collect()
}

fn quiet_completes_everything(kit: &Kit<dyn Spml>) -> Result<()> {
    with_channel(kit, |job, region, channel| {
        // The last is more than a queue is likely to hold.
        for (seed, count) in [0, 3, 9, 50, 4000].into_iter().enumerate() {
            let issued = burst(job, region, channel, count, seed)?;
            channel.quiet()?;
            issued.into_iter().rev().try_for_each(Transfer::verify)?;
        }
        Ok(())
    })
}

fn quiet_pe_completes_its_pe(kit: &Kit<dyn Spml>) -> Result<()> {
    with_channel(kit, |job, region, channel| {
        for round in 0..4 * PES {
            let pe = round % PES;
            let issued = burst(job, region, channel, 90, round as usize)?;
            channel.quiet_pe(pe)?;
            let mut completed = issued.iter().rev().filter(|it| it.pe == pe);
            completed.try_for_each(|it| it.verify())?;
            // The others must not have been forgotten.
            channel.quiet()?;
            issued.into_iter().try_for_each(Transfer::verify)?;
        }
        Ok(())
    })
}

fn fence_orders_puts(kit: &Kit<dyn Spml>) -> Result<()> {
    with_channel(kit, |job, region, channel| {
        for round in 0..96 {
            let (pe, form) = (round as u32 % PES, FORMS[round / 3 % 2]);
            let len = [8, 200, 5000, 100_000][round / 6 % 4];
            let (memory, flag) = (region.of(pe), pattern(round + 100, 1));
            let data = Transfer::new(job, region, form, pe, pattern(round, len)).prepare();
            // Half of the flags overwrite the data's last byte, which a late put would restore.
            let overwrites = round >= 48;
            let flag_at = if overwrites {
                MARGIN + len - 1
            } else {
                LONGEST
            };
            memory.write(flag_at, &[GUARD]);
            data.issue(channel)?;
            channel.fence()?;
            channel.put(job.remote(0, region, pe, flag_at, 1), flag.into())?;
            if !overwrites {
                job.wait("a put after a fence", || {
                    channel.progress()?;
                    Ok(memory.read(flag_at, 1) == flag)
                })?;
                data.verify()
                    .map_err(|error| error.context("a put after the fence came first"))?;
            }
            channel.quiet()?;
            memory
                .expect(flag_at, flag)
                .map_err(|error| error.context("a put before the fence came last"))?;
        }
        Ok(())
    })
}

fn puts_arrive_with_no_further_call(kit: &Kit<dyn Spml>) -> Result<()> {
    with_channel(kit, |job, region, channel| {
        for round in 0..18 {
            let (pe, form) = (round as u32 % PES, FORMS[round / 3 % 2]);
            let bytes = pattern(round, [8, 5000, LONGEST][round / 6]);
            let put = Transfer::new(job, region, form, pe, bytes);
            put.prepare().issue(channel)?;
            job.wait("it", || Ok(put.compare().is_ok()))
                .map_err(|error| put.blame(error))?;
            channel.quiet()?;
        }
        Ok(())
    })
}

fn requests_are_answered(kit: &Kit<dyn Spml>) -> Result<()> {
    with_channel(kit, |_, _, channel| {
        for len in [1, 8, 255, 256] {
            for pe in (0..PES).rev() {
                let message = pattern(len, len);
                let reply = match channel.request(pe, message) {
                    Err(error) if error.kind() == ErrorKind::Unsupported && len == 1 => {
                        return Err(kit.skip(error));
                    }
                    reply => reply?,
                };
                let is_right = reply == answer(pe, message);
                ensure!(is_right, "the answer to {len} bytes is not that of PE {pe}");
            }
        }
        Ok(())
    })
}

fn regions_can_be_added(kit: &Kit<dyn Spml>) -> Result<()> {
    with_channel(kit, |job, first, channel| {
        let visit = |region: &Region, seed| {
            (0..4 * PES).try_for_each(|n| {
                let (form, pe) = (FORMS[n as usize % 4], n / 4);
                Transfer::new(job, region, form, pe, pattern(seed, 300)).complete(channel)
            })
        };
        visit(first, 0)?;
        (1..4).try_for_each(|seed| {
            visit(&*job.register()?, seed)?;
            visit(first, seed + 10)
        })
    })
}

/// One thread's share of the work, in bytes that no other thread uses.
fn work(job: &Job, region: &Region, from: u32, thread: u32, channel: &dyn Channel) -> Result<()> {
    let offset = thread as usize * 8192;
    (0..120).try_for_each(|round| {
        let bytes = pattern(round + thread as usize, [8, 100, 5000][round / 12 % 3]);
        let transfer = Transfer::new(job, region, FORMS[round % 4], round as u32 % PES, bytes);
        let transfer = Transfer { from, ..transfer };
        transfer.shifted(offset, offset).complete(channel)?;
        channel.progress()
    })
}

fn threads_use_their_own_channels(kit: &Kit<dyn Spml>) -> Result<()> {
    Job::run(kit, kit, None, true, |job, region| {
        // Opened here and used there: a serialized channel may change threads.
        let channels = (0..2 * PES).map(|thread| job.open(thread % PES, Serialized));
        let channels = channels.collect::<Result<Vec<_>>>()?;
        in_parallel(2 * PES, |thread| {
            let channel = &*channels[thread as usize].transport;
            work(job, region, thread % PES, thread, channel)
        })
        .map(drop)
    })
}

fn threads_share_a_concurrent_channel(kit: &Kit<dyn Spml>) -> Result<()> {
    Job::run(kit, kit, None, true, |job, region| {
        let channel = job.open(0, Concurrent)?.transport;
        in_parallel(THREADS, |thread| work(job, region, 0, thread, &*channel)).map(drop)
    })
}
