//! Programs of real size: `cargo bench --bench real_size -- [kernels] [large] [gpu] [NAME...]`.
//!
//! With no part named, it runs all three, and `gpu` only if there is one. `CUGRADE_BENCH_BINARY` lets
//! a copy of this program, started in the repository, measure a copy of cugrade on another machine.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use duct::{Expression, cmd};
use tempfile::TempDir;

const REPEATS: usize = 3;
const PROGRAMS: &str = "benches/programs";

/// Each program, with the megabytes that it allocates on the host and the device together.
const KERNELS: [(&str, f64); 8] = [
    ("saxpy", 160.0),
    ("product", 40.6),
    ("stencil", 16.0),
    ("reduction", 64.0),
    ("histogram", 40.0),
    ("scan", 32.2),
    ("bodies", 1.0),
    ("darts", 0.0),
];

/// Each program's name and source, and the size that replaces the source's own.
const LARGE: [(&str, &str, Option<u32>); 5] = [
    ("timed_reduction", "large/timed_reduction.cu", None),
    ("bodies", "kernels/bodies.cu", Some(16_384)),
    ("tiny_launches", "large/tiny_launches.cu", None),
    ("stencil", "kernels/stencil.cu", Some(1024)),
    ("product", "kernels/product.cu", Some(2048)),
];

struct Bench {
    folder: TempDir,
    cugrade: PathBuf,
    nvcc: PathBuf,
    /// The parts and the programs that were asked for.
    named: Vec<String>,
}

fn main() -> Result<()> {
    let cugrade = env::var_os("CUGRADE_BENCH_BINARY")
        .map_or(env!("CARGO_BIN_EXE_cugrade").into(), PathBuf::from);
    let doctor = cmd!(&cugrade, "doctor", "--install-toolkit").read()?;
    let toolkit = doctor.lines().next().and_then(|line| line.split_once(" at "));
    let bench = Bench {
        folder: tempfile::tempdir()?,
        cugrade,
        nvcc: toolkit.context("doctor found no toolkit")?.1.into(),
        named: env::args().skip(1).filter(|word| !word.starts_with('-')).collect(),
    };
    let wants = |part| bench.wants(part, ["kernels", "large", "gpu"]);
    if wants("kernels") {
        bench.kernels()?;
    }
    if wants("large") {
        bench.large("cpu")?;
    }
    if wants("gpu") && doctor.contains("ok  gpu") {
        bench.large("gpu")?;
    }
    Ok(())
}

impl Bench {
    /// Naming none of a group asks for all of it.
    fn wants<const N: usize>(&self, name: &str, group: [&str; N]) -> bool {
        let is_named = |name: &str| self.named.iter().any(|word| word == name);
        is_named(name) || !group.into_iter().any(is_named)
    }

    fn kernels(&self) -> Result<()> {
        let mut ratios = Vec::new();
        let is_wanted = |(name, _): &(&str, f64)| self.wants(name, KERNELS.map(|(name, _)| name));
        for (name, allocated) in KERNELS.into_iter().filter(is_wanted) {
            let source = Path::new(PROGRAMS).join("kernels").join(name).with_extension("cu");
            let plain = self.folder.path().join(name);
            cmd!("gcc", "-O2", source.with_extension("c"), "-o", &plain, "-lm").run()?;
            let run = cmd!(&self.cugrade, "run", &source, "--device", "cpu");
            ensure!(run.read()? == cmd!(&plain).read()?, "{name} and its C twin disagree");

            let check = cmd!(&self.cugrade, "check", &source, "--device", "cpu", "--rerun");
            let [in_c, emulated, checked] = medians([&cmd!(&plain), &run, &check])?;
            println!(
                "{name}: C {in_c:.2} s; run {:.2} times C (target: 3); check {:.2} times run \
                 (target: 2); peak memory {:.0} MB (target: {:.0})",
                emulated / in_c,
                checked / emulated,
                peak_megabytes(&run)?,
                2.0 * allocated + 100.0
            );
            ratios.push((emulated / in_c).ln());
        }
        let mean = (ratios.iter().sum::<f64>() / ratios.len() as f64).exp();
        println!("run: the geometric mean is {mean:.2} times C (target: 1.5)");
        Ok(())
    }

    /// Each is checked once, with nothing of it in the cache.
    fn large(&self, device: &str) -> Result<()> {
        let folder = self.folder.path();
        let cugrade = |args: &[&str]| {
            let command = cmd(&self.cugrade, args).dir(folder).env("CUGRADE_NVCC", &self.nvcc);
            command.env("CUGRADE_CACHE_DIR", folder.join("cache"))
        };
        cugrade(&["doctor"]).read()?;
        for (name, path, size) in LARGE {
            if !self.wants(name, LARGE.map(|(name, ..)| name)) {
                continue;
            }
            let mut source = fs::read_to_string(Path::new(PROGRAMS).join(path))?;
            if let Some(size) = size {
                source = source.replacen("{ N = ", &format!("{{ N = {size}, USUAL = "), 1);
            }
            fs::write(folder.join("a.cu"), source)?;
            cugrade(&["cache", "--clear"]).read()?;
            // It fails unless the program is graded with full marks.
            let checked = seconds(&cugrade(&["check", "a.cu", "--device", device]))?;
            if device == "cpu" {
                println!("cpu: check of {name} {checked:.1} s (target: 60)");
                continue;
            }
            let plain = seconds(&cmd!(&self.nvcc, "-arch=native", "a.cu").dir(folder))?
                + seconds(&cmd!(folder.join("a.out")))?;
            println!(
                "gpu: check of {name} {checked:.1} s; nvcc and a run {plain:.1} s: {:.2} times as \
                 long (target: 4)",
                checked / plain
            );
        }
        Ok(())
    }
}

fn seconds(command: &Expression) -> Result<f64> {
    let start = Instant::now();
    command.stdout_null().run()?;
    Ok(start.elapsed().as_secs_f64())
}

/// The commands take turns, so that a change in the machine's load touches them alike.
fn medians<const N: usize>(commands: [&Expression; N]) -> Result<[f64; N]> {
    let mut times = [[0.0; REPEATS]; N];
    for repeat in 0..REPEATS {
        for (command, times) in commands.iter().zip(&mut times) {
            times[repeat] = seconds(command)?;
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
