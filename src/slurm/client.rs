//! Slurm's own commands. Jobs are known by their name, so one whose id never reached us is still
//! found and cancelled.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use duct::Expression;

use super::Options;
use crate::device::Choice;
use crate::{cache, interrupt};

const QUERY_PATIENCE: Duration = Duration::from_secs(10);
const SUBMIT_PATIENCE: Duration = Duration::from_secs(120);

pub(super) struct Client<'a> {
    pub options: &'a Options,
    name: String,
    gres: Option<String>,
    device: Choice,
}

impl<'a> Client<'a> {
    /// From here on, an interrupt cancels the jobs of this name.
    pub fn new(options: &'a Options, device: Choice, name: String) -> Result<Client<'a>> {
        which::which("sbatch").ok().context(
            "`sbatch` is not on PATH\nhelp: use a cluster's login node, try `module load slurm`, or leave out `--slurm`",
        )?;
        let has_gpus = || {
            let partition = options.partition.iter().map(|name| format!("--partition={name}"));
            let args =
                ["--noheader", "--format=%P %G"].map(String::from).into_iter().chain(partition);
            let listing = output(duct::cmd("sinfo", args), QUERY_PATIENCE).unwrap_or_default();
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
        let doomed = name.clone();
        interrupt::before_dying(move || cancel(&doomed))?;
        Ok(Client { options, name, gres, device })
    }

    /// `sbatch` or `srun`, with the user's options before `args`.
    pub fn submitter(&self, program: &str, args: &[String]) -> Result<Expression> {
        let options = self.options;
        let named = [
            ("job-name", &Some(self.name.clone())),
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
            .chain(args.to_vec());
        let device = clap::ValueEnum::to_possible_value(&self.device).expect("no choice is hidden");
        let mut command = duct::cmd(program, all)
            .env("CUGRADE_DEVICE", device.get_name())
            .env("CUGRADE_CACHE_DIR", cache::folder()?);
        // Those of an allocation around us would be taken for the new job's.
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

    pub fn sbatch(&self, args: &[String]) -> Result<String> {
        interrupt::halt_if_dying();
        let printed = output(
            self.submitter("sbatch", &[&["--parsable".to_owned()], args].concat())?,
            SUBMIT_PATIENCE,
        )?;
        Ok(printed.trim().split(';').next().unwrap_or_default().to_owned())
    }

    /// Why each of our jobs that is still in the queue waits, or `None` for one that runs.
    pub fn queue(&self) -> Result<Vec<String>> {
        let command = duct::cmd!(
            "squeue",
            "--noheader",
            "--format=%r",
            format!("--name={}", self.name),
            user()
        );
        Ok(output(
            command.env_remove("SQUEUE_STATES").env_remove("SQUEUE_PARTITION"),
            QUERY_PATIENCE,
        )?
        .lines()
        .map(String::from)
        .collect())
    }

    pub fn cancel(&self) {
        cancel(&self.name);
    }
}

fn user() -> String {
    format!("--user={}", rustix::process::getuid().as_raw())
}

fn cancel(name: &str) {
    if let Err(error) =
        output(duct::cmd!("scancel", format!("--name={name}"), user()), QUERY_PATIENCE)
    {
        eprintln!("note: {error:#}; stop any jobs left with `scancel --name={name}`");
    }
}

fn output(command: Expression, patience: Duration) -> Result<String> {
    let handle = command.stdin_null().stdout_capture().stderr_capture().unchecked().start()?;
    let Some(output) = handle.wait_timeout(patience)? else {
        handle.kill()?;
        bail!("Slurm did not answer within {} seconds", patience.as_secs());
    };
    if !output.status.success() {
        bail!("{}", String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
