//! Put, get, atomics, signals, waits and locks.

use std::thread;
use std::time::Duration;

use oxshmem::{Cmp, Local, Signal, Strides, Watch, op};

use crate::{at_every_size, neighbours};

#[test]
fn transfers_arrive_at_every_length_and_touch_nothing_else() {
    at_every_size(|job| {
        let (previous, next) = neighbours(job);
        let pattern = |pe: usize, len| Vec::from_iter((0..len).map(|at| (at * 7 + pe + 1) as u8));
        for len in [0, 1, 2, 7, 8, 9, 4096, 100_001] {
            let array = job.array::<u8>(len + 2)?;
            job.put(&array[1..=len], &pattern(job.pe(), len), next);
            job.barrier();
            assert_eq!(
                array.read_vec(),
                [vec![0], pattern(previous, len), vec![0]].concat()
            );
            let mut back = vec![0; len];
            job.get(&mut back, &array[1..=len], next);
            assert_eq!(back, pattern(job.pe(), len));
            job.free(array);
        }
        Ok(())
    });
}

#[test]
fn elements_of_any_plain_type_move_whole() {
    at_every_size(|job| {
        let ((previous, next), me) = (neighbours(job), job.pe());
        let (triple, wide) = (job.cell([0u16; 3])?, job.cell(0u128)?);
        job.store(&triple, [me as u16, 1, 2], next);
        job.store(&wide, u128::MAX - me as u128, next);
        job.barrier();
        assert_eq!(triple.get(), [previous as u16, 1, 2]);
        assert_eq!(job.load(&wide, next), u128::MAX - me as u128);
        Ok(())
    });
}

#[test]
fn symmetric_memory_can_be_the_local_side() {
    at_every_size(|job| {
        let ((previous, next), array) = (neighbours(job), job.array(3)?);
        array[0].set(job.pe());
        job.barrier();
        job.put(&array[1..2], &array[..1], next);
        job.get(&array[2..], &array[..1], next);
        job.barrier();
        assert_eq!(array.read_vec(), [job.pe(), previous, next]);
        Ok(())
    });
}

#[test]
fn strided_transfers_keep_their_gaps() {
    at_every_size(|job| {
        let ((_, next), array) = (neighbours(job), job.array::<i16>(5)?);
        let strides = |dest, source| Strides {
            dest,
            source,
            block: 2,
            blocks: 2,
        };
        job.put_strided(&array, &[1, 2, 3, 4], strides(3, 2), next);
        job.quiet_pes(&[next]);
        let mut back = [9; 6];
        job.get_strided(&mut back, &array, strides(4, 3), next);
        assert_eq!(back, [1, 2, 9, 9, 3, 4]);
        job.barrier();
        assert_eq!(array.read_vec(), [1, 2, 0, 3, 4]);
        Ok(())
    });
}

#[test]
fn a_scope_completes_what_it_started() {
    at_every_size(|job| {
        let ((previous, next), me) = (neighbours(job), job.pe());
        let (own, inbox) = (job.array(1)?, job.array(2)?);
        let (counter, arrived) = (job.cell(5u32)?, job.cell(0)?);
        own[0].set(me + 10);
        job.barrier();
        let (letter, mut got, mut old) = ([me], [0], 0);
        job.scope(|scope| {
            scope.put(&inbox[..1], &letter, next);
            scope.put_signal(&inbox[1..], &letter, &arrived, Signal::Add(2), next);
            scope.get(&mut got, &own, next);
            scope.atomic_fetch_add(&mut old, &counter, 1, next);
        });
        assert_eq!((got, old), ([next + 10], 5));
        assert_eq!(arrived.wait_until(Cmp::Ne, 0), 2);
        assert_eq!(inbox[1].get(), previous);
        job.world().sync();
        assert_eq!((inbox[0].get(), counter.get()), (previous, 6));
        Ok(())
    });
}

#[test]
fn each_atomic_does_its_own_operation() {
    at_every_size(|job| {
        let ((_, next), word, real) = (neighbours(job), job.cell(0b1100i32)?, job.cell(0.5f64)?);
        assert_eq!(job.atomic_fetch_and(&word, 0b0110, next), 0b1100);
        assert_eq!(job.atomic_fetch_or(&word, 0b0101, next), 0b0100);
        assert_eq!(job.atomic_fetch_xor(&word, 0b0011, next), 0b0101);
        assert_eq!(job.atomic_fetch_add(&word, -7, next), 6);
        assert_eq!(job.atomic_compare_swap(&word, 0, 8, next), -1);
        assert_eq!(job.atomic_compare_swap(&word, -1, 9, next), -1);
        assert_eq!(job.atomic_swap(&word, 0, next), 9);
        job.atomic_set(&word, 0b1100, next);
        job.fence();
        job.atomic_and(&word, 0b0110, next);
        job.fence();
        job.atomic_or(&word, 0b0101, next);
        job.fence();
        job.atomic_xor(&word, 0b0011, next);
        job.fence();
        job.atomic_add(&word, 10, next);
        job.quiet();
        assert_eq!(job.atomic_fetch(&word, next), 16);
        assert_eq!(job.atomic_swap(&real, -2.0, next), 0.5);
        Ok(())
    });
}

#[test]
fn threads_lose_no_update() {
    at_every_size(|job| {
        let (counter, shared) = (job.cell(0usize)?, job.context());
        let own = job.world().create_context()?;
        thread::scope(|threads| {
            for context in [shared, shared, &own] {
                threads.spawn(|| (0..200).for_each(|_| context.atomic_add(&counter, 1, 0)));
            }
        });
        drop(own);
        job.barrier();
        assert_eq!(job.atomic_fetch(&counter, 0), 600 * job.n_pes());
        Ok(())
    });
}

#[test]
fn watches_find_the_words_that_changed() {
    at_every_size(|job| {
        let ((_, next), words, signal) = (neighbours(job), job.array::<u16>(4)?, job.cell(0)?);
        let mut watch = Watch::new(&words, Cmp::Gt, 0);
        assert_eq!((watch.test_any(), watch.test_some()), (None, vec![]));
        job.barrier();
        job.put(&words[1..3], &[5, 6], next);
        job.fence();
        job.signal(&signal, Signal::Set(1), next);
        while !signal.test(Cmp::Eq, 1) {}
        assert_eq!((watch.wait_some(), watch.test_all()), (vec![1, 2], false));
        [0, 1, 3].into_iter().for_each(|index| watch.exclude(index));
        watch.wait_all();
        assert_eq!(watch.wait_any(), Some(2));
        watch.exclude(2);
        assert_eq!(watch.wait_any(), None);
        let each = |cmp| Watch::each(&words, cmp, &[0, 6, 5, 0]).test_some();
        assert_eq!(
            [Cmp::Lt, Cmp::Le, Cmp::Ge].map(each),
            [vec![1], vec![0, 1, 3], vec![0, 2, 3]]
        );
        Ok(())
    });
}

#[test]
fn a_lock_excludes() {
    at_every_size(|job| {
        let (mut lock, total) = (job.create_lock()?, job.cell(0)?);
        for _ in 0..50 {
            let _held = lock.acquire();
            job.store(&total, job.load(&total, 0) + 1, 0);
        }
        job.barrier();
        assert_eq!(job.load(&total, 0), 50 * job.n_pes());
        let held = lock.try_acquire();
        assert_eq!(job.world().reduce_one(op::Sum, u8::from(held.is_some())), 1);
        drop(held);
        job.free(lock);
        Ok(())
    });
}

#[test]
fn a_wait_can_be_given_up_and_tried_again() {
    at_every_size(|job| {
        let ((_, next), flag) = (neighbours(job), job.cell(0u64)?);
        let within = |limit| flag.wait_until_timeout(Cmp::Ne, 0, limit);
        assert_eq!(within(Duration::from_millis(5)), None);
        job.barrier();
        job.atomic_add(&flag, 7, next);
        assert_eq!(within(Duration::MAX), Some(7));
        Ok(())
    });
}
