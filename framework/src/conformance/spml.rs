//! The checks of an spml. PE 0 issues to itself, to its neighbour and to the farthest PE.

use super::host::{PES, answer};
use super::job::{Job, Place, in_parallel};
use super::memory::{GUARD, LONGEST, MARGIN, pattern, word};
use super::{Check, Kit, checks};
use crate::Sharing::{Concurrent, Serialized};
use crate::error::ensure;
use crate::{Amo, AmoKind, Channel, Error, Result, Spml, Strided};

pub const CHECKS: &[Check<dyn Spml>] = checks! {
    with_channel:
        put_copies_exactly, get_copies_exactly, put_nbi_copies_exactly, get_nbi_copies_exactly,
        quiet_completes_everything, quiet_pe_completes_its_pe, fence_orders_puts,
        puts_arrive_with_no_further_call, requests_are_answered, regions_can_be_added,
        signals_follow_their_data, strided_transfers_leave_the_gaps, keys_need_no_mapping;
    with_threads: threads_use_their_own_channels, threads_share_a_concurrent_channel;
};

const LENGTHS: [usize; 15] = [
    1, 2, 3, 4, 7, 8, 9, 63, 64, 257, 1024, 4097, 8192, 65_537, LONGEST,
];
/// Of the remote and the local bytes.
const MISALIGNMENTS: [(usize, usize); 4] = [(0, 0), (1, 0), (0, 3), (5, 7)];
const THREADS: u32 = 4;
/// An aligned offset past all transfers but the longest.
const FLAG: usize = 1 << 20;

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
    form: Form,
    there: Place<'a>,
    here: Place<'a>,
    bytes: &'static [u8],
}

impl<'a> Transfer<'a> {
    fn new(job: &'a Job, form: Form, pe: u32, bytes: &'static [u8]) -> Self {
        let there = job.place(pe, MARGIN, bytes.len());
        let here = there.local(0, MARGIN);
        Self {
            form,
            there,
            here,
            bytes,
        }
    }

    fn shifted(mut self, there: usize, here: usize) -> Self {
        self.there.offset += there;
        self.here.offset += here;
        self
    }

    fn dest_and_source(self) -> (Place<'a>, Place<'a>) {
        match self.form {
            Form::Put | Form::PutNbi => (self.there, self.here),
            Form::Get | Form::GetNbi => (self.here, self.there),
        }
    }

    fn prepare(self) -> Self {
        let (dest, source) = self.dest_and_source();
        // Unlike the guards, so that copying too much shows.
        source.fill(self.bytes, 0);
        dest.guard();
        self
    }

    fn issue(self, channel: &dyn Channel) -> Result<Self> {
        let (remote, local) = (self.there.seen_by(self.here.pe), self.here.span());
        let reuse = |()| local.copy_from(vec![0; local.len()][..].into());
        match self.form {
            Form::Put => channel.put(remote, local.read_only()).map(reuse),
            // SAFETY: local buffers are freed only after every channel has been quieted.
            Form::PutNbi => unsafe { channel.put_nbi(remote, local.read_only()) },
            Form::Get => (channel.get(local, remote)).and_then(|()| self.here.expect(self.bytes)),
            // SAFETY: as above.
            Form::GetNbi => unsafe { channel.get_nbi(local, remote) },
        }
        .map_err(|error| self.blame(error))?;
        Ok(self)
    }

    fn verify(self) -> Result<()> {
        let compared = self.dest_and_source().0.expect(self.bytes);
        compared.map_err(|error| self.blame(error))
    }

    fn complete(self, channel: &dyn Channel) -> Result<()> {
        self.prepare().issue(channel)?;
        channel.quiet()?;
        self.verify()
    }

    fn blame(self, error: Error) -> Error {
        let (form, from, there) = (self.form, self.here.pe, self.there);
        error.context(format_args!("{form:?} by PE {from} of {there}"))
    }
}

fn with_channel(
    kit: &Kit<dyn Spml>,
    check: fn(&mut Job, &dyn Channel) -> Result<()>,
) -> Result<()> {
    Job::run(kit, kit, None, false, |job| {
        let channel = job.open(0, Serialized)?.transport;
        check(job, &*channel)
    })
}

fn with_threads(kit: &Kit<dyn Spml>, check: fn(&Job) -> Result<()>) -> Result<()> {
    Job::run(kit, kit, None, true, |job| check(job))
}

fn copies_exactly(job: &Job, channel: &dyn Channel, form: Form) -> Result<()> {
    for pe in 0..PES {
        for len in LENGTHS {
            for (seed, (there, here)) in MISALIGNMENTS.into_iter().enumerate() {
                let transfer = Transfer::new(job, form, pe, pattern(seed + len, len));
                transfer.shifted(there, here).complete(channel)?;
            }
        }
    }
    Ok(())
}

fn put_copies_exactly(job: &mut Job, channel: &dyn Channel) -> Result<()> {
    copies_exactly(job, channel, Form::Put)
}

fn get_copies_exactly(job: &mut Job, channel: &dyn Channel) -> Result<()> {
    copies_exactly(job, channel, Form::Get)
}

fn put_nbi_copies_exactly(job: &mut Job, channel: &dyn Channel) -> Result<()> {
    copies_exactly(job, channel, Form::PutNbi)
}

fn get_nbi_copies_exactly(job: &mut Job, channel: &dyn Channel) -> Result<()> {
    copies_exactly(job, channel, Form::GetNbi)
}

/// Issues `count` small transfers, of each form that may be left outstanding, to each PE in turn.
fn burst<'a>(
    job: &'a Job,
    channel: &dyn Channel,
    count: usize,
    seed: usize,
) -> Result<Vec<Transfer<'a>>> {
    let transfer = |n: usize| {
        let (form, pe) = (FORMS[n / PES as usize % 3], n as u32 % PES);
        let transfer = Transfer::new(job, form, pe, pattern(seed + n, 1 + n % 100));
        transfer.shifted(n * 256, n * 256).prepare()
    };
    let prepared: Vec<_> = (0..count).map(transfer).collect();
    prepared.into_iter().map(|it| it.issue(channel)).collect()
}

fn quiet_completes_everything(job: &mut Job, channel: &dyn Channel) -> Result<()> {
    // The last is more than a queue is likely to hold.
    for (seed, count) in [0, 3, 9, 50, 4000].into_iter().enumerate() {
        let issued = burst(job, channel, count, seed)?;
        channel.quiet()?;
        issued.into_iter().rev().try_for_each(Transfer::verify)?;
    }
    Ok(())
}

fn quiet_pe_completes_its_pe(job: &mut Job, channel: &dyn Channel) -> Result<()> {
    (0..4 * PES).try_for_each(|round| {
        let (pe, issued) = (round % PES, burst(job, channel, 90, round as usize)?);
        channel.quiet_pe(pe)?;
        let mut completed = issued.iter().rev().filter(|it| it.there.pe == pe);
        completed.try_for_each(|it| it.verify())?;
        // The others must not have been forgotten.
        channel.quiet()?;
        issued.into_iter().try_for_each(Transfer::verify)
    })
}

/// A put for each round, to every PE, in both forms, and of lengths that take different ways.
fn put_in_round(job: &Job, round: usize) -> Transfer<'_> {
    let (pe, form) = (round as u32 % PES, FORMS[round / 3 % 2]);
    let len = [8, 200, 5000, 100_000][round / 6 % 4];
    Transfer::new(job, form, pe, pattern(round, len)).prepare()
}

fn fence_orders_puts(job: &mut Job, channel: &dyn Channel) -> Result<()> {
    (0..96).try_for_each(|round| {
        let (data, flag) = (put_in_round(job, round), pattern(round + 100, 1));
        // Half of the flags overwrite the data's last byte, which a late put would restore.
        let last = (round >= 48).then_some(MARGIN + data.bytes.len() - 1);
        let (memory, flag_at) = (data.there.memory(), last.unwrap_or(FLAG));
        memory.write(flag_at, &[GUARD]);
        data.issue(channel)?;
        channel.fence()?;
        channel.put(job.place(data.there.pe, flag_at, 1).seen_by(0), flag.into())?;
        if last.is_none() {
            let has_arrived = || channel.progress().map(|()| memory.read(flag_at, 1) == flag);
            job.launcher.wait("a put after a fence", has_arrived)?;
            let verified = data.verify();
            verified.map_err(|error| error.context("a put after the fence came first"))?;
        }
        channel.quiet()?;
        memory.expect(flag_at, flag, "a put before the fence came last")
    })
}

fn signals_follow_their_data(job: &mut Job, channel: &dyn Channel) -> Result<()> {
    job.launcher.needs(job.offers.put_signal, "put_signal")?;
    (0..48).try_for_each(|round| {
        let data = put_in_round(job, round);
        let signal = job.place(data.there.pe, FLAG, 8);
        let (kind, new) = [(AmoKind::Swap, 1 << 40), (AmoKind::Add, 5 + (1 << 40))][round % 2];
        signal.fill(&word(5, 8), GUARD);
        let (dest, source) = (data.there.seen_by(0), data.here.span().read_only());
        let (deferred, amo) = (round % 4 < 2, Amo::new(kind, 1 << 40));
        // SAFETY: local buffers are freed only after every channel has been quieted.
        unsafe { channel.put_signal(dest, source, deferred, signal.seen_by(0), amo) }?;
        job.launcher.wait("a signal", || Ok(signal.load()? != 5))?;
        (data.verify()).map_err(|error| error.context("the signal came first"))?;
        channel.quiet()?;
        (signal.expect(&word(new, 8))).map_err(|error| error.context("in the signal"))
    })
}

fn strided_transfers_leave_the_gaps(job: &mut Job, channel: &dyn Channel) -> Result<()> {
    job.launcher
        .needs(job.offers.strided, "strided transfers")?;
    (0..96).try_for_each(|round: usize| {
        let (len, count) = [(1, 5), (8, 1), (12, 3000), (5000, 7)][round / 6 % 4];
        let strides = [(2, 1), (1, 3), (-2, 1), (3, -1)][round / 24];
        let [dest_stride, source_stride] = [strides.0, strides.1].map(|it| it * len as isize);
        let shape = Strided {
            len,
            count,
            dest_stride,
            source_stride,
        };
        let bytes = pattern(round, shape.extent(source_stride));
        let mut expected = vec![GUARD; shape.extent(dest_stride)];
        for (to, from) in shape.offsets() {
            expected[to..][..len].copy_from_slice(&bytes[from..][..len]);
        }
        let place = |len| job.place(round as u32 % PES, MARGIN + 1, len);
        let (mut dest, mut source) = (place(expected.len()), place(bytes.len()));
        let is_put = round.is_multiple_of(2);
        let local = if is_put { &mut source } else { &mut dest };
        *local = local.local(0, MARGIN);
        source.fill(bytes, 0);
        dest.guard();
        if is_put {
            channel.put_strided(dest.seen_by(0), source.span().read_only(), shape)?;
            source.guard();
            channel.quiet()?;
        } else {
            channel.get_strided(dest.span(), source.seen_by(0), shape)?;
        }
        (dest.expect(&expected)).map_err(|error| error.context(format_args!("{shape:?} to {dest}")))
    })
}

fn puts_arrive_with_no_further_call(job: &mut Job, channel: &dyn Channel) -> Result<()> {
    (0..18).try_for_each(|round| {
        let (pe, form) = (round as u32 % PES, FORMS[round / 3 % 2]);
        let put = Transfer::new(job, form, pe, pattern(round, [8, 5000, LONGEST][round / 6]));
        put.prepare().issue(channel)?;
        let arrived = job.launcher.wait("it", || Ok(put.verify().is_ok()));
        arrived.map_err(|error| put.blame(error))?;
        channel.quiet()
    })
}

fn requests_are_answered(job: &mut Job, channel: &dyn Channel) -> Result<()> {
    job.launcher.optional(channel.request(PES - 1, &[0]))?;
    for len in [1, 8, 255, 256] {
        for pe in (0..PES).rev() {
            let message = pattern(len, len);
            let is_right = channel.request(pe, message)? == answer(pe, message);
            ensure!(is_right, "the answer to {len} bytes is not that of PE {pe}");
        }
    }
    Ok(())
}

/// Transfers in every form to every PE.
fn visit(job: &Job, channel: &dyn Channel, region: usize, seed: usize) -> Result<()> {
    (0..4 * PES).try_for_each(|n| {
        let mut transfer = Transfer::new(job, FORMS[n as usize % 4], n / 4, pattern(seed, 300));
        transfer.there = transfer.there.in_region(region);
        transfer.complete(channel)
    })
}

fn regions_can_be_added(job: &mut Job, channel: &dyn Channel) -> Result<()> {
    visit(job, channel, 0, 0)?;
    (1..4).try_for_each(|seed| {
        let added = job.register()?;
        visit(job, channel, added, seed)?;
        visit(job, channel, 0, seed + 10)
    })
}

fn keys_need_no_mapping(job: &mut Job, channel: &dyn Channel) -> Result<()> {
    job.launcher.needs(job.offers.keys, "to want keys")?;
    job.is_mapped = false;
    regions_can_be_added(job, channel)
}

/// One thread's share of the work, in bytes that no other thread uses.
fn work(job: &Job, from: u32, thread: u32, channel: &dyn Channel) -> Result<()> {
    let offset = thread as usize * 8192;
    (0..120).try_for_each(|round| {
        let bytes = pattern(round + thread as usize, [8, 100, 5000][round / 12 % 3]);
        let mut transfer = Transfer::new(job, FORMS[round % 4], round as u32 % PES, bytes);
        transfer.here.pe = from;
        transfer.shifted(offset, offset).complete(channel)?;
        channel.progress()
    })
}

fn threads_use_their_own_channels(job: &Job) -> Result<()> {
    // Opened here and used there: a serialized channel may change threads.
    let channels = (0..2 * PES).map(|thread| job.open(thread % PES, Serialized));
    let channels = channels.collect::<Result<Vec<_>>>()?;
    let work = |thread| {
        work(
            job,
            thread % PES,
            thread,
            &*channels[thread as usize].transport,
        )
    };
    in_parallel(2 * PES, work).map(drop)
}

fn threads_share_a_concurrent_channel(job: &Job) -> Result<()> {
    let channel = job.open(0, Concurrent)?.transport;
    in_parallel(THREADS, |thread| work(job, 0, thread, &*channel)).map(drop)
}
