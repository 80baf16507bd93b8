//! Making a team needs only its members, and fails only when one of them is at its limit.

use oxshmem_tests::{Backend, Job, Program};

fn backends() -> [(Backend, usize); 4] {
    let over_tcp = Backend::tcp();
    [
        (Backend::default(), 2),
        (Backend::indirect().divisor(10), 3),
        (Backend::mock_nic("a a b c b").divisor(20), 5),
        (over_tcp.mca("spml", "ofi"), 3),
    ]
}

#[test]
fn threads_that_split_at_once_can_take_every_slot() {
    let program = Program::new("teams/split_in_threads").build();
    for (backend, pes) in backends() {
        let job = Job::on(&backend, &program, pes);
        job.mca("shmem_max_teams", "8").assert_passes();
    }
}

#[test]
fn a_team_works_though_no_slot_is_free_on_all_its_members() {
    let program = Program::new("teams/no_common_slot").build();
    // The last has more members than one reduction has words.
    for (backend, pes) in backends().into_iter().chain([(Backend::default(), 18)]) {
        let limit = (3 * pes + 2).to_string();
        let job = Job::on(&backend, &program, pes).mca("shmem_max_teams", &limit);
        job.args([&limit]).assert_passes();
    }
}

#[test]
fn a_team_is_made_by_its_members_alone() {
    let program = Program::new("teams/members_alone").build();
    let checked = Backend::default().mca("shmem_check", "1").divisor(10);
    for (backend, pes) in backends()
        .into_iter()
        .chain([(Backend::default(), 6), (checked, 4)])
    {
        Job::on(&backend, &program, pes).assert_passes();
    }
}
