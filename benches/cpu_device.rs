//! The CPU device against plain C loops: `cargo bench --bench cpu_device`.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use duct::{Expression, cmd};

const CUGRADE: &str = env!("CARGO_BIN_EXE_cugrade");
const REPEATS: usize = 9;
/// Each program, with the megabytes that it allocates on the host and the device together.
const PROGRAMS: [(&str, f64); 2] = [("matmul", 6.0), ("saxpy", 268.4)];

fn main() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let programs = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/programs");
    for (name, allocated) in PROGRAMS {
        let (source, plain) = (programs.join(name).with_extension("cu"), scratch.path().join(name));
        cmd!("gcc", "-O2", source.with_extension("c"), "-o", &plain).run()?;
        let run = cmd!(CUGRADE, "run", &source, "--device", "cpu", "--install-toolkit");
        ensure!(
            run.read()? == cmd!(&plain).read()?,
            "{name} prints something else than its C twin"
        );

        let check = cmd!(CUGRADE, "check", &source, "--device", "cpu", "--rerun");
        let [in_c, emulated, checked] = medians([&cmd!(&plain), &run, &check])?;
        println!(
            "{name}: C {in_c:.3} s, `cugrade run` {emulated:.3} s: {:.1} times as long (target: 10)",
            emulated / in_c
        );
        println!(
            "{name}: `cugrade check` {checked:.3} s: {:.1} times `cugrade run` (target: 3)",
            checked / emulated
        );
        let target = 2.0 * allocated + 100.0;
        println!("{name}: peak memory {:.0} MB (target: {target:.0})", peak_megabytes(&run)?);
    }
    Ok(())
}

/// The commands take turns, so that a change in the machine's load touches them alike.
fn medians<const N: usize>(commands: [&Expression; N]) -> Result<[f64; N]> {
    let mut times = [[0.0; REPEATS]; N];
    for repeat in 0..REPEATS {
        for (command, times) in commands.iter().zip(&mut times) {
            let start = Instant::now();
            command.stdout_null().run()?;
            times[repeat] = start.elapsed().as_secs_f64();
        }
    }
    Ok(times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[REPEATS / 2]
    }))
}

/// The sum of each process's own peak, so memory that two of them share counts twice.
fn peak_megabytes(command: &Expression) -> Result<f64> {
    let handle = command.stdout_null().start()?;
    let mut peaks = std::collections::HashMap::new();
    while handle.wait_timeout(Duration::from_millis(1))?.is_none() {
        let mut pending: Vec<String> = handle.pids().iter().map(u32::to_string).collect();
        while let Some(pid) = pending.pop() {
            let read =
                |name: &str| fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap_or_default();
            pending
                .extend(read(&format!("task/{pid}/children")).split_whitespace().map(String::from));
            let peak = |line: &str| {
                line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<f64>().ok()
            };
            peaks.extend(
                read("status").lines().find_map(peak).map(|kibibytes| (pid.clone(), kibibytes)),
            );
        }
    }
    Ok(peaks.values().sum::<f64>() * 1024.0 / 1e6)
}
