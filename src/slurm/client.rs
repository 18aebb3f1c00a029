//! Submits work to Slurm, with the user's options.

use std::time::Duration;

use anyhow::{Context, Result};
use duct::Expression;

use super::queue::{Job, Queue};
use super::{Options, output};
use crate::run::device::Choice;
use crate::util::{cache, interrupt};

const SUBMIT_PATIENCE: Duration = Duration::from_secs(120);

pub(super) struct Client<'a> {
    pub options: &'a Options,
    pub queue: Queue,
    gres: Option<String>,
    device: Choice,
}

impl<'a> Client<'a> {
    /// From here on, an interrupt cancels the queue's jobs.
    pub fn new(options: &'a Options, device: Choice, queue: Queue) -> Result<Client<'a>> {
        which::which("sbatch").ok().context(
            "`sbatch` is not on PATH\nhelp: use a cluster's login node, try `module load slurm`, or leave out `--slurm`",
        )?;
        let has_gpus = || {
            let listing = queue.partitions(options.partition.as_deref()).unwrap_or_default();
            // The default partition has a star.
            let is_ours = |line: &&str| options.partition.is_some() || line.contains("* ");
            listing
                .lines()
                .filter(is_ours)
                .any(|line| line.contains(" gpu:") || line.contains(",gpu:"))
        };
        let needs_gpu = || match device {
            _ if options.stays_in_allocation() => false,
            Choice::Auto => has_gpus(),
            other => other == Choice::Gpu,
        };
        let gres = options.gres.clone().or_else(|| needs_gpu().then(|| "gpu:1".to_owned()));
        // A node whose GPU is broken must not fall back to the CPU device unnoticed.
        let is_given_gpu = gres.as_ref().is_some_and(|gres| gres.contains("gpu"));
        let device = if device == Choice::Auto && is_given_gpu { Choice::Gpu } else { device };
        let doomed = queue.clone();
        interrupt::before_dying(move || doomed.cancel())?;
        Ok(Client { options, queue, gres, device })
    }

    /// `sbatch` or `srun`, with the user's options before `args`.
    pub fn submitter(&self, program: &str, args: &[String]) -> Result<Expression> {
        let options = self.options;
        let named = [
            ("account", &options.account),
            ("partition", &options.partition),
            ("reservation", &options.reservation),
            ("gres", &self.gres),
            ("constraint", &options.constraint),
            ("time", &options.time),
            ("cpus-per-task", &options.cpus_per_task.map(|count| count.to_string())),
        ];
        let flags =
            named.iter().filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?)));
        let inherits = ["--export=ALL".to_owned()];
        let all = inherits
            .into_iter()
            .chain(flags)
            .chain(options.slurm_option.clone())
            // It comes after the user's options so that theirs cannot hide the job from us.
            .chain([format!("--job-name={}", self.queue.name)])
            .chain(args.to_vec());
        let device: &str = self.device.into();
        let mut command = duct::cmd(program, all)
            .env("CUGRADE_DEVICE", device)
            .env("CUGRADE_CACHE_DIR", cache::folder()?);
        // Slurm would apply the variables of an enclosing allocation to the new job.
        for (name, _) in std::env::vars_os().filter(|_| !options.stays_in_allocation()) {
            let is_configuration =
                ["SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS"]
                    .iter()
                    .any(|kept| name == *kept);
            if name.as_encoded_bytes().starts_with(b"SLURM_") && !is_configuration {
                command = command.env_remove(name);
            }
        }
        Ok(command)
    }

    pub fn sbatch(&self, args: &[String]) -> Result<Job> {
        interrupt::halt_if_dying();
        let printed = output(
            self.submitter("sbatch", &[&["--parsable".to_owned()], args].concat())?,
            SUBMIT_PATIENCE,
        )?;
        // The answer is `ID` or `ID;CLUSTER`, and a site's wrapper may print other lines.
        let parse = |line: &str| {
            let mut parts = line.trim().split(';').map(String::from);
            let id = parts.next().filter(|id| id.parse::<u64>().is_ok())?;
            Some(Job { id, cluster: parts.next() })
        };
        let job = match printed.lines().rev().find_map(parse) {
            Some(job) => job,
            // With `--quiet`, sbatch prints nothing.
            None => self.queue.newest()?,
        };
        self.queue.remember(&job);
        Ok(job)
    }
}
