//! The tests that every back end must pass.

pub mod endings;
pub mod jobs;

use crate::{Backend, Job, Program};

/// Makes a module of the whole suite, run on one [`Backend`](crate::Backend), which may be in an
/// `Option`.
///
/// ```text
/// suite!(tcp, Backend::default().mca("spml", "ofi").divisor(20));
/// ```
#[macro_export]
macro_rules! suite {
    ($name:ident, $backend:expr) => {
        mod $name {
            use super::*;

            fn backend() -> Option<$crate::Backend> {
                $backend.into()
            }

            $crate::suite!(@programs
                active_sets_restore_psync
                atomics_lose_no_update
                atomics_touch_one_word
                collectives_back_to_back
                collectives_of_any_size
                contexts_complete_their_work
                exchanges_in_every_type
                extended_collectives
                finalize_from_exit_handler
                fork_copies_variables
                heap_allocates_alike
                heap_grows
                init_nests_and_repeats
                locks_exclude
                no_stale_values
                queries_describe_the_job
                reductions_in_every_type
                start_pes_needs_no_finalize
                teams_number_their_pes
                threads_add_exactly
                threads_run_collectives
                transfers_arrive
                transfers_of_any_length
                waits_and_tests_compare
            );
            $crate::suite!(@functions jobs
                crowded_pes_take_turns
                heat_example_is_correct
                hello_example_greets_round_the_ring
                profiler_sees_only_the_program
                symmetric_size_is_the_heap_size
                teams_split_four_pes
                variables_are_symmetric
            );
            $crate::suite!(@functions endings
                address_that_is_not_symmetric_ends_the_job
                early_finalize_ends_the_job
                exit_without_finalize_ends_the_job
                global_exit_gives_the_job_its_status
                misuse_by_every_pe_is_reported_once
                other_mistakes_end_the_job
                pe_out_of_range_ends_the_job
            );
        }
    };
    (@programs $($program:ident)*) => {$(
        #[test]
        fn $program() {
            if let Some(backend) = Option::from(backend()) {
                $crate::suite::passes_at_every_size(&backend, stringify!($program));
            }
        }
    )*};
    (@functions $module:ident $($function:ident)*) => {$(
        #[test]
        fn $function() {
            if let Some(backend) = Option::from(backend()) {
                $crate::suite::$module::$function(&backend);
            }
        }
    )*};
}

/// One PE, a pair, the smallest odd job, and one that is not a power of two or one more than it.
const JOB_SIZES: [usize; 4] = [1, 2, 3, 7];

fn job_sizes(backend: &Backend) -> &'static [usize] {
    backend.sizes.unwrap_or(&JOB_SIZES)
}

/// Runs `tests/programs/NAME.c` at each of the suite's job sizes.
pub fn passes_at_every_size(backend: &Backend, name: &str) {
    let program = Program::new(name).build();
    for &pes in job_sizes(backend) {
        Job::on(backend, &program, pes).assert_passes();
    }
}
