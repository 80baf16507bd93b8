//! What becomes of a wrong program.

use std::panic::{self, AssertUnwindSafe};
use std::{process, thread};

use oxshmem::kinds::Kind;
use oxshmem::{Cmp, Job, Result, Strides};

fn message_of(work: impl FnOnce()) -> String {
    let panic = panic::catch_unwind(AssertUnwindSafe(work)).err();
    // In a PE that is here for a later call, `oxshmem::test` does nothing.
    panic.map_or(String::new(), |panic| match panic.downcast::<&str>() {
        Ok(text) => text.to_string(),
        Err(panic) => *panic.downcast().unwrap(),
    })
}

#[track_caller]
fn ends_the_job_saying(words: &[&str], body: impl FnOnce(&Job) -> Result<()>) {
    let message = message_of(|| oxshmem::test(3, body));
    for word in words {
        assert_eq!(message.matches(word).count(), 1, "`{word}` in: {message}");
    }
}

#[test]
fn a_panic_in_a_thread_ends_pes_that_wait() {
    ends_the_job_saying(
        &["PE 1: panicked at", "failures.rs", "out of cheese"],
        |job| {
            let never = job.cell(0u32)?;
            thread::scope(|threads| {
                if job.pe() == 1 {
                    threads.spawn(|| panic!("out of cheese"));
                }
                never.wait_until(Cmp::Ne, 0);
            });
            Ok(())
        },
    );
}

#[test]
fn an_error_ends_the_job() {
    ends_the_job_saying(&["PE 2: class \"nonesuch\""], |job| {
        if job.pe() == 2 {
            Kind::open("nonesuch", 0)?;
        }
        job.barrier();
        Ok(())
    });
}

#[test]
fn exit_gives_the_job_its_status() {
    ends_the_job_saying(&["exit status: 42"], |job| {
        if job.pe() == 1 {
            job.exit(42);
        }
        job.barrier();
        Ok(())
    });
}

#[test]
fn a_test_whose_pes_leave_early_does_not_pass() {
    ends_the_job_saying(&["0 of 3 PEs passed"], |_| process::exit(0));
}

#[test]
fn a_pe_number_does_not_wrap_into_range() {
    ends_the_job_saying(&["Context::store", "out of range"], |job| {
        job.store(&job.array(1)?[0], 1, 1 << 32);
        Ok(())
    });
}

#[test]
fn allocations_of_different_lengths_show_both() {
    ends_the_job_saying(
        &["PE 0: Space::array: [u8; 1]", "PE 2: Space::array: [u8; 2]"],
        |job| job.array::<u8>(1 + job.pe() / 2).map(drop),
    );
}

#[test]
fn allocations_of_different_types_show_both() {
    ends_the_job_saying(&["[i32; 4]", "[f32; 4]"], |job| match job.pe() {
        0 => job.array::<i32>(4).map(drop),
        _ => job.array::<f32>(4).map(drop),
    });
}

#[test]
fn pes_cannot_free_different_arrays() {
    ends_the_job_saying(&["at offset 0", "at offset 64"], |job| {
        let mut arrays = vec![job.array::<u8>(64)?, job.array(64)?];
        job.free(arrays.remove(job.pe() % 2));
        Ok(())
    });
}

#[test]
fn a_phase_does_not_begin_while_a_pe_could_write_to_it() {
    ends_the_job_saying(
        &[
            "PE 0: Space::with_slice: the [u8",
            "PE 1: Space::with_slice",
        ],
        |job| {
            let mut arrays = [job.array::<u8>(1)?, job.array(1)?];
            job.with_slice(&mut arrays[job.pe() % 2], |_| process::abort())
        },
    );
}

#[test]
fn a_pe_that_skips_an_allocation_is_named() {
    ends_the_job_saying(&["PE 1: the end of oxshmem::run"], |job| match job.pe() {
        1 => Ok(()),
        _ => job.array::<u8>(1).map(drop),
    });
}

#[test]
fn a_lone_pe_panics_as_usual_and_can_run_again() {
    type Body = fn(&Job) -> Result<()>;
    let wrong: [(&str, Body); 6] = [
        ("has 2 elements, but must have 3", |job| {
            job.put(&job.array(2)?, &[1, 2, 3], 0);
            Ok(())
        }),
        ("runs past the 4 elements of the source", |job| {
            let strides = Strides {
                dest: 1,
                source: usize::MAX,
                block: 1,
                blocks: 3,
            };
            job.get_strided(&mut [0; 3], &job.array(4)?, strides, 0);
            Ok(())
        }),
        ("has 1 elements, but must have 2", |job| {
            job.world().fcollect::<u8>(&job.array(1)?, &job.array(2)?);
            Ok(())
        }),
        ("from another space", |job| {
            job.free(
                job.world()
                    .create_space(&Kind::HOST, 4096)?
                    .array::<u8>(1)?,
            );
            Ok(())
        }),
        ("index out of bounds", |job| {
            job.store(&job.array(1)?[1], 1, 0);
            Ok(())
        }),
        ("inside another", |_| {
            oxshmem::run(|_| {});
            Ok(())
        }),
    ];
    for (words, body) in wrong {
        let message = message_of(|| oxshmem::run(body));
        assert!(message.contains(words), "`{words}` in: {message}");
    }
}
