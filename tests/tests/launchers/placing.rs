//! Which host and which CPUs each PE gets, with the real launchers as judges.

use oxshmem_tests::{Process, Program, built};

use crate::{HYDRA, OPEN_MPI, assert_lines, cluster};

const FILES: [(&str, &str); 4] = [
    ("uneven", "node1 slots=3\nnode2 slots=1\nnode3 slots=2\n"),
    (
        "limited",
        "node1 slots=3 // big\nnode2 slots=0\n// spare\nnode3 slots=1 max_slots=2\n",
    ),
    ("most", "node1 max_slots=2\nnode2 slots=1 max_slots=1\n"),
    ("hydra", "node2\nnode1:2\nhead\n"),
];
/// `oshrun`'s own variable comes first, since it may have handed over to any of the others.
const WHERE: &str = "#!/bin/sh\necho ${OXSHMEM_PE:-${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-$SLURM_PROCID}}} $(uname -n)\n";

/// The PEs' hosts in order, when `process` is given the options and `sh where`.
#[track_caller]
fn placement(mut process: Process, options: &str) -> String {
    for (name, text) in FILES.into_iter().chain([("where", WHERE)]) {
        process = process.file(name, text);
    }
    let outcome = process
        .args(options.split_whitespace())
        .args(["sh", "where"])
        .run()
        .assert_success();
    let pe = |line: &'_ str| {
        line.split_once(' ')
            .map(|(pe, host)| (pe.parse::<u32>().unwrap(), host.to_owned()))
    };
    let mut pes = Vec::from_iter(outcome.stdout.lines().filter_map(pe));
    pes.sort();
    assert!(!pes.is_empty(), "{outcome}");
    Vec::from_iter(pes.into_iter().map(|pe| pe.1)).join(" ")
}

fn through(launcher: &[&str]) -> Process {
    cluster(&[built("oshrun")]).env("OXSHMEM_LAUNCHER", launcher[0])
}

fn assert_placed_as_by(judge: &[&str], cases: &[&str]) {
    for options in cases {
        let expected = placement(cluster(judge), options);
        for launcher in [OPEN_MPI, HYDRA] {
            assert_eq!(
                placement(through(launcher), options),
                expected,
                "{options}, through {}",
                launcher[0]
            );
        }
    }
}

#[test]
fn open_mpi_s_options_place_as_in_mpirun() {
    assert_placed_as_by(
        OPEN_MPI,
        &[
            "--hostfile uneven",
            "-machinefile uneven -n 8",
            "--hostfile uneven -N 2",
            "--hostfile uneven -npernode 2 -n 3",
            "--hostfile uneven --map-by node -n 4",
            "--hostfile uneven --map-by ppr:1:node",
            "--hostfile uneven -n 2 sh where : -n 3",
            "-H node2 -n 1 sh where : -H node3,node1 -n 2",
        ],
    );
}

#[test]
fn hostfiles_mean_what_they_do_to_mpirun() {
    assert_placed_as_by(
        OPEN_MPI,
        &[
            "--hostfile limited -n 4",
            "--hostfile most",
            "--hostfile uneven --host node1:2,node3",
        ],
    );
}

#[test]
fn hydra_s_options_place_as_in_hydra() {
    assert_placed_as_by(
        HYDRA,
        &[
            "-hosts node1:2,node2 -n 5",
            "-hosts node1,node2 -ppn 2",
            "-hosts node1:3,node2 -ppn 2 -n 7",
            "-f hydra -n 6",
        ],
    );
}

#[test]
fn a_hostfile_s_user_is_who_logs_in() {
    // As ssh does, it takes options before the host, and a user in either of two ways.
    let ssh = r#"#!/bin/sh
        while :; do case $1 in -l) user=$2; shift 2;; -*) shift;; *) break;; esac; done
        case $1 in *@*) user=${1%@*};; esac; host=${1#*@}; shift
        [ "$1" != -l ] || { user=$2; shift 2; }
        exec "$RSH" "$host" "export LOGIN=$user;" "$@""#;
    let script = r#"chmod +x ssh; export RSH=$HYDRA_LAUNCHER_EXEC HYDRA_LAUNCHER=ssh HYDRA_LAUNCHER_EXEC=$PWD/ssh OMPI_MCA_plm_rsh_agent=$PWD/ssh
        "$0" --hostfile hosts sh -c 'echo $(uname -n) $LOGIN'"#;
    for launcher in [OPEN_MPI, HYDRA] {
        let shell = cluster(&["sh", "-c", script])
            .args([built("oshrun")])
            .env("OXSHMEM_LAUNCHER", launcher[0]);
        let outcome = shell
            .file("ssh", ssh)
            .file("hosts", "guest@node1 slots=2\n")
            .run()
            .assert_success();
        assert_lines(&outcome, "node1 guest", 2);
    }
}

#[test]
fn what_cannot_be_placed_is_named() {
    for (hosts, options, words) in [
        (
            "node1\nnode2 slots=two\n",
            "",
            &["hosts", "line 2", "\"two\""][..],
        ),
        ("node1 slots=3 max_slots=2\n", "", &["line 1", "max_slots"]),
        ("a b@node1\n", "", &["line 1"]),
        ("node1 slots=0\n", "", &["slots=0"]),
        ("node1 max_slots=2\n", "-n 3", &["3 PEs do not fit"]),
        ("node1\n", "--host node2", &["node2 is not in hosts"]),
    ] {
        let oshrun = through(HYDRA)
            .file("hosts", hosts)
            .args(["--hostfile", "hosts"]);
        oshrun
            .args(options.split_whitespace())
            .args(["true"])
            .run()
            .assert_failure_saying(words);
    }
}

/// RFC 20's form, as `flux resource R` prints it.
const FLUX: &str = r#"#!/bin/sh
[ "$*" = "resource R" ] && echo '{"version": 1, "execution": {"R_lite": [
  {"rank": "1", "children": {"core": "4"}}, {"rank": "0", "children": {"core": "0-1"}}],
  "starttime": 0.0, "expiration": 0.0, "nodelist": ["node[1-2]"]}}'"#;

#[test]
fn each_batch_system_s_allocation_is_used() {
    for (variable, value, file) in [
        ("PBS_NODEFILE", "file", "node1\nnode1\nnode2\n"),
        ("LSB_MCPU_HOSTS", "node1 2 node2 1 ", ""),
        (
            "PE_HOSTFILE",
            "file",
            "node1 2 all.q@node1 UNDEFINED\nnode2 1 all.q@node2 UNDEFINED\n",
        ),
        ("FLUX_URI", "local:///run/flux/local", ""),
    ] {
        let inside = || {
            let script = r#"chmod +x flux; PATH=$PWD:$PATH exec "$@""#;
            let shell = cluster(&["sh", "-c", script, "sh"]).args([built("oshrun")]);
            shell
                .env(variable, value)
                .env("OXSHMEM_LAUNCHER", HYDRA[0])
                .file("file", file)
                .file("flux", FLUX)
        };
        for (options, expected) in [
            ("", "node1 node1 node2"),
            ("-n 2", "node1 node1"),
            ("-N 1", "node1 node2"),
            ("-H node2", "node2"),
        ] {
            assert_eq!(
                placement(inside(), options),
                expected,
                "{variable}, {options}"
            );
        }
        inside()
            .args(["-H", "node3", "true"])
            .run()
            .assert_failure_saying(&["node3", "allocation"]);
    }
}

const ON_TWO_NODES: [&str; 5] = [
    "--slurm=node1,node2",
    "salloc",
    "--quiet",
    "--nodes=2",
    "--ntasks-per-node=2",
];

#[test]
fn slurm_s_allocation_is_used() {
    assert_eq!(
        placement(cluster(&ON_TWO_NODES), "srun"),
        "node1 node1 node2 node2"
    );
    for (options, expected) in [
        ("", "node1 node1 node2 node2"),
        ("-n 3", "node1 node1 node2"),
        ("-N 1", "node1 node2"),
        ("--map-by node -n 3", "node1 node2 node1"),
        ("-H node2,node1:2", "node2 node1 node1"),
    ] {
        assert_eq!(
            placement(cluster(&ON_TWO_NODES).args([built("oshrun")]), options),
            expected,
            "{options}"
        );
    }
}

#[test]
fn a_batch_script_runs_one_job_on_slurm_s_nodes() {
    let script = r#"sbatch --quiet --wait --nodes=2 --ntasks-per-node=2 --output=log --wrap="'$0' '$1'"; s=$?; cat log; exit $s"#;
    let shell = cluster(&[ON_TWO_NODES[0], "sh", "-c", script]);
    let outcome = shell
        .args([built("oshrun"), Program::new("launch/census").build()])
        .run();
    assert_lines(&outcome.assert_success(), "4 PEs, 2 here", 4);
}

#[test]
fn cpus_are_given_as_by_mpirun() {
    let numbers = |line: &str, word: &str| {
        let after = line.split(word).skip(1);
        Vec::from_iter(after.map(|it| {
            it.split(|c: char| !c.is_ascii_digit())
                .next()
                .unwrap()
                .parse::<u32>()
                .unwrap()
        }))
    };
    for options in [
        "-n 3 --map-by core --bind-to core",
        "-n 3 --map-by socket --bind-to socket",
        "-n 5 --map-by socket --bind-to core",
        "-n 5 --map-by numa --bind-to numa",
        "-n 3 --map-by core --bind-to l3cache",
        "-n 3 --map-by slot:PE=2",
        "--map-by ppr:2:socket:PE=2",
        "-n 4 --map-by ppr:1:numa --bind-to core",
    ] {
        let on = |process: Process| {
            let process = process.env("HWLOC_SYNTHETIC", "package:2 numa:2 l3:2 core:2 pu:2");
            process.args(options.split(' ')).args(["true"]).run()
        };
        // It shows the map before it finds that these CPUs do not exist.
        let judge = on(cluster(OPEN_MPI)
            .args(["--display-map"])
            .env("HWLOC_THISSYSTEM", "1"));
        let ranks = judge
            .stdout
            .lines()
            .filter(|line| line.contains("Process rank"));
        let expected = Vec::from_iter(ranks.map(|line| {
            let cores = numbers(line, "[core ");
            match cores[..] {
                [first, .., last] => format!("{first}-{last}"),
                _ => cores[0].to_string(),
            }
        }));
        let ours = on(Process::new(built("oshrun")).args(["--report-bindings"])).assert_success();
        let cores = ours.stderr.lines().map(|line| {
            line.split_once("(cores ")
                .unwrap()
                .1
                .split(';')
                .next()
                .unwrap()
        });
        assert_eq!(Vec::from_iter(cores), expected, "{options}\n{judge}");
    }
}
