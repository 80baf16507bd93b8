//! The heap, spaces and phases.

use std::env;

use oxshmem::kinds::Kind;
use oxshmem::{Cause, Cmp, Local, op};

use crate::{at_every_size, neighbours};

#[test]
fn arrays_are_zeroed_aligned_and_resized() {
    at_every_size(|job| {
        let used = job.heap().array_unzeroed::<u64>(100)?;
        used.write(&[7; 100]);
        job.free(used);
        let mut array = job.array::<u64>(100)?;
        assert_eq!(array.read_vec(), [0; 100]);
        array[99].set(3);
        // Past the heap's first chunk.
        job.heap().resize(&mut array, 3 << 20)?;
        assert_eq!(array[98..101].read_vec(), [0, 3, 0]);
        assert_eq!(job.load(&array[99], 0), 3);

        let aligned = job.heap().array_aligned::<u8>(1, 1 << 16)?;
        assert_eq!(aligned[0].as_ptr().addr() % (1 << 16), 0);
        assert!(job.heap().array_aligned::<u8>(1, 3).is_err());
        assert_eq!(
            job.pointer(&array[0], job.pe()).unwrap().as_ptr(),
            array[0].as_ptr()
        );
        Ok(())
    });
}

#[test]
fn an_allocation_that_cannot_be_had_is_an_error_on_every_pe() {
    at_every_size(|job| {
        let mut array = job.array::<u64>(1)?;
        for len in [1 << 50, usize::MAX] {
            assert_eq!(job.array::<u64>(len).unwrap_err().cause(), Cause::Failed);
            assert!(job.heap().resize(&mut array, len).is_err());
        }
        assert_eq!(job.load(&array[0], 0), 0);
        Ok(())
    });
}

#[test]
fn a_phase_sees_every_context() {
    at_every_size(|job| {
        let ((previous, next), mut array) = (neighbours(job), job.array(2)?);
        let context = job.world().create_context()?;
        for round in 0..20 {
            job.store(&array[0], job.pe() + round, next);
            context.store(&array[1], round, next);
            job.with_slice(&mut array, |own| {
                assert_eq!(own, [previous + round, round]);
                own.fill(usize::MAX);
            });
        }
        assert_eq!(job.load(&array[0], next), usize::MAX);
        Ok(())
    });
}

fn kind_under_test() -> oxshmem::Result<Kind> {
    env::var("TEST_CLASS").map_or(Ok(Kind::HOST), |class| Kind::open(&class, 0))
}

#[test]
fn a_device_of_an_earlier_run_makes_no_space() {
    let mut kind = Kind::HOST;
    oxshmem::run(|_| kind_under_test().map(|opened| kind = opened));
    oxshmem::run(|job| {
        match job.world().create_space(&kind, 4096) {
            Ok(space) => assert_eq!((space.cell(7)?.get(), kind.device()), (7, None)),
            Err(error) => assert!(error.to_string().contains("an earlier run"), "{error}"),
        }
        oxshmem::Result::Ok(())
    });
}

#[test]
fn a_space_that_is_only_dropped_outlasts_its_team() {
    at_every_size(|job| {
        let (team, _) = job.world().split_2d(job.n_pes())?;
        {
            let space = team.create_space(&kind_under_test()?, 4096)?;
            let cell = space.cell(job.pe())?;
            assert_eq!(job.load(&cell, 0), 0);
        }
        team.destroy();
        Ok(())
    });
}

#[test]
fn a_space_of_any_kind_works_as_the_heap_does() {
    at_every_size(|job| {
        let kind = kind_under_test()?;
        let ((previous, next), world) = (neighbours(job), job.world());
        let space = world.create_space(&kind, 1 << 20)?;
        assert_eq!(space.kind().class(), kind.class());
        assert!(kind.device().is_none() || Kind::device_count(kind.class())? > 0);
        let (mut array, flag) = (space.array(2)?, space.cell(1u64)?);
        array[0].set(job.pe());
        job.put(&array[1..], &[job.pe()], next);
        job.fence();
        job.atomic_add(&flag, 1, next);
        flag.wait_until(Cmp::Eq, 2);
        assert_eq!(array.read_vec(), [job.pe(), previous]);
        world.reduce(op::Max, &array, &array);
        space.resize(&mut array, 3)?;
        assert_eq!(array.read_vec(), [job.n_pes() - 1, job.n_pes() - 1, 0]);
        assert!(space.array::<u8>(2 << 20).is_err());
        space.free(flag);
        space.destroy()
    });
}

#[test]
fn a_space_can_adopt_the_programs_memory() {
    at_every_size(|job| {
        let ((previous, next), memory) = (neighbours(job), Kind::HOST.allocate(4096)?);
        let bytes = std::ptr::slice_from_raw_parts_mut(memory.as_ptr(), memory.len());
        // SAFETY: the allocation is zeroed, and outlives the space.
        let space = unsafe { job.world().adopt_space(&Kind::HOST, bytes) }?;
        let mut array = space.array(1)?;
        assert_eq!(array[0].as_ptr(), memory.as_ptr().cast());
        job.store(&array[0], job.pe(), next);
        assert_eq!(space.with_slice(&mut array, |own| own[0]), previous);
        space.destroy()
    });
}

#[test]
fn a_growing_space_takes_locks() {
    at_every_size(|job| {
        let space = job
            .world()
            .create_growing_space(&kind_under_test()?, 16 << 20)?;
        let (mut lock, array) = (space.create_lock()?, space.array::<usize>(1 << 20)?);
        let last = &array[(1 << 20) - 1];
        {
            let _held = lock.acquire();
            job.store(last, job.load(last, 0) + 1, 0);
        }
        job.barrier();
        assert_eq!(job.load(last, 0), job.n_pes());
        assert!(space.array::<u8>(9 << 20).is_err());
        Ok(())
    });
}
