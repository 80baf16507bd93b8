//! Teams and their collectives.

use std::thread;

use oxshmem::{Cause, Complex, Local, Strides, op};

use crate::at_every_size;

#[test]
fn data_moves_in_the_teams_order() {
    at_every_size(|job| {
        let (world, me, n_pes) = (job.world(), job.pe(), job.n_pes());
        for len in [1, 3000] {
            let (dest, source) = (job.array(len * n_pes)?, job.array(len * n_pes)?);
            let value = |pe: usize, at: usize| pe << 20 | at;
            let all = |first| {
                Vec::from_iter((0..len * n_pes).map(|at| value(at / len, first + at % len)))
            };
            source.write(&Vec::from_iter((0..source.len()).map(|at| value(me, at))));
            job.barrier();
            world.broadcast(&dest[..len], &source[..len], n_pes - 1);
            assert_eq!(dest[..len].read_vec(), all(0)[len * (n_pes - 1)..]);
            world.barrier();
            world.fcollect(&dest, &source[..len]);
            assert_eq!(dest.read_vec(), all(0));
            world.barrier();
            world.alltoall(&dest, &source);
            assert_eq!(dest.read_vec(), all(me * len));
        }
        let (dest, source) = (job.array(2 * n_pes)?, job.array(n_pes)?);
        source.write(&vec![me + 1; n_pes]);
        job.barrier();
        world.alltoall_strided(
            &dest,
            &source,
            Strides {
                dest: 2,
                source: 1,
                block: 1,
                blocks: 1,
            },
        );
        assert_eq!(
            dest.read_vec(),
            Vec::from_iter((1..=n_pes).flat_map(|pe| [pe, 0]))
        );
        Ok(())
    });
}

#[test]
fn collect_takes_any_lengths_that_fit() {
    at_every_size(|job| {
        let (world, me, n_pes) = (job.world(), job.pe(), job.n_pes());
        let expected = Vec::from_iter((0..n_pes).flat_map(|pe| vec![pe; pe + 1]));
        let (dest, source) = (job.array(expected.len())?, job.array(n_pes)?);
        source.write(&vec![me; n_pes]);
        let refusal = world.collect(&dest[1..], &source[..=me]).unwrap_err();
        assert_eq!(refusal.cause(), Cause::Argument);
        assert_eq!(world.collect(&dest, &source[..=me])?, expected.len());
        assert_eq!(dest.read_vec(), expected);
        Ok(())
    });
}

#[test]
fn reductions_and_scans_combine() {
    at_every_size(|job| {
        let (world, me, n_pes) = (job.world(), job.pe(), job.n_pes());
        let (bit, all) = (1u8 << me, (1u8 << n_pes) - 1);
        assert_eq!(world.reduce_one(op::Or, bit | 1), all);
        assert_eq!(
            world.reduce_one(op::Xor, bit | 128),
            all | (n_pes as u8 % 2) << 7
        );
        assert_eq!(world.reduce_one(op::And, !bit), !all);
        assert_eq!(world.reduce_one(op::Min, -(me as f32)), 1.0 - n_pes as f32);
        assert_eq!(world.reduce_one(op::Prod, 2i64), 1 << n_pes);
        let turned = world.reduce_one(op::Prod, Complex { re: 0.0, im: 1.0 });
        assert_eq!(turned.im, [0.0, 1.0, 0.0, -1.0][n_pes % 4]);

        let (dest, source) = (job.array(5000)?, job.array(5000)?);
        let times = |factor| Vec::from_iter((0..5000).map(|at| at * factor));
        source.write(&times(1));
        job.barrier();
        world.inclusive_scan(&dest, &source);
        assert_eq!(dest.read_vec(), times(me + 1));
        world.barrier();
        world.exclusive_scan(&dest, &source);
        assert_eq!(dest.read_vec(), times(me));
        world.reduce(op::Sum, &source, &source);
        assert_eq!(source.read_vec(), times(n_pes));
        Ok(())
    });
}

#[test]
fn splits_number_their_members() {
    at_every_size(|job| {
        let (world, me, n_pes) = (job.world(), job.pe(), job.n_pes());
        let cell = job.cell(me)?;
        let backwards = world.split_strided(n_pes - 1, -2, n_pes.div_ceil(2))?;
        assert_eq!(backwards.is_some(), (n_pes - 1 - me) % 2 == 0);
        if let Some(team) = backwards {
            assert_eq!(team.pe(), (n_pes - 1 - me) / 2);
            assert_eq!(team.translate(0, world), Some(n_pes - 1));
            assert_eq!(team.create_context()?.load(&cell, 0), n_pes - 1);
            std::mem::forget(team.create_context()?);
            team.destroy();
        }
        // It would complete a forgotten context that the team had not taken with it.
        job.free(cell);
        assert!(job.shared().translate(job.shared().pe(), world) == Some(me));
        assert!(world.split_strided(0, 1, n_pes + 1).is_err() && world.split_2d(0).is_err());
        Ok(())
    });
}

#[test]
fn threads_run_collectives_of_different_teams() {
    at_every_size(|job| {
        let (row, column) = job.world().split_2d(2)?;
        thread::scope(|threads| {
            for team in [row, column] {
                threads.spawn(move || {
                    for round in 0..20 {
                        assert_eq!(team.reduce_one(op::Sum, round), round * team.n_pes());
                    }
                    team.destroy();
                });
            }
        });
        Ok(())
    });
}

#[test]
fn a_communicator_takes_ordinary_slices() {
    at_every_size(|job| {
        let comm = job.create_comm(&Vec::from_iter((0..job.n_pes()).rev()), 0)?;
        let (rank, size) = (comm.rank(), comm.size());
        assert_eq!(rank, size - 1 - job.pe());
        let (mut all, mut own) = (vec![0; size], [0]);
        comm.gather(&mut all, &[rank + 1], 0)?;
        comm.broadcast(&mut all, 0)?;
        comm.reduce(op::Max, &mut all, 0)?;
        comm.scatter(&mut own, &all, 0)?;
        comm.all_gather(&mut all, &[2 * own[0]])?;
        comm.reduce_scatter(op::Sum, &mut own, &all)?;
        assert_eq!(own, [2 * (rank + 1) * size]);
        comm.all_to_all(
            &mut Vec::from_iter(all.chunks_mut(1)),
            &vec![&[rank][..]; size],
        )?;
        comm.send(&all, (rank + 1) % size, 3)?;
        all.fill(9);
        assert_eq!(comm.recv(&mut all, None, 3)?, (rank + size - 1) % size);
        assert_eq!(all, Vec::from_iter(0..size));
        let uneven = comm.all_reduce(op::Sum, &mut all[..rank.min(1)]);
        assert_eq!(
            uneven.err().map(|it| it.cause()),
            (size > 1).then_some(Cause::Argument)
        );
        comm.barrier()
    });
}
