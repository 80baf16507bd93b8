//! The network's floor: `ucx_perftest` between two processes on the loopback device.

use std::net::TcpListener;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::contender::LOOPBACK;
use crate::process::{Fault, Process};
use crate::settings::Settings;

/// The nanoseconds that `count` whole operations take.
pub fn run(test: &str, bytes: u64, count: u64, settings: &Settings) -> Result<f64, Fault> {
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    let spawn = |cpu: usize, options: &str| {
        let options = format!("-p {port} -c {cpu} {options}");
        Process::spawn(
            Command::new("ucx_perftest")
                .envs(LOOPBACK)
                .args(options.split_whitespace()),
        )
    };
    let window = if test == "ucp_put_bw" { "" } else { "-O 1" };
    let warm_up = count / 8 + 1;
    let options = format!("127.0.0.1 -t {test} -s {bytes} -n {count} -w {warm_up} -f -v {window}");

    let began = Instant::now();
    let mut server = spawn(settings.cpus[1 % settings.cpus.len()], "")?;
    let output = loop {
        if server.ends_within(Duration::from_millis(10)) {
            return Err(server.failure());
        }
        match spawn(settings.cpus[0], &options)?.finish(settings.timeout) {
            Err(Fault::Failed(text))
                if text.contains("connect") && began.elapsed() < settings.timeout => {}
            other => break other?.1,
        }
    };
    server.finish(settings.timeout)?;
    let microseconds = overall_latency(&output)
        .ok_or_else(|| Fault::Failed(format!("no latency in the output: {output}")))?;
    // The ping-pong reports half of its round trip; the others report a whole operation.
    let legs = if test == "ucp_put_lat" { 2.0 } else { 1.0 };
    Ok(microseconds * 1e3 * legs * count as f64)
}

fn overall_latency(csv: &str) -> Option<f64> {
    let mut lines = csv.lines().skip_while(|line| !line.contains("overall_lat"));
    let column = lines
        .next()?
        .split(',')
        .position(|name| name == "overall_lat")?;
    lines.find_map(|line| line.split(',').nth(column)?.trim().parse().ok())
}
