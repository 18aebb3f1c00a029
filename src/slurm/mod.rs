//! Running on a cluster's nodes. Only files that were renamed into place count as results, so a task
//! can be killed or requeued at any moment, and accounting is never needed.

mod array;
mod client;
mod queue;
mod single;
mod spool;

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Result, bail};
use duct::Expression;

pub use self::array::Array;
pub use self::single::repeat_on_node;
pub use self::spool::{Round, Spool};

pub const TASK_SUBCOMMAND: &str = "__slurm-task";
/// Set for a command that is being repeated on a node, so that it does not submit itself again.
const ON_NODE: &str = "CUGRADE_ON_NODE";

/// What the user asks of Slurm, as the flags of the same names give it.
#[derive(Debug)]
pub struct Options {
    pub slurm: bool,
    pub account: Option<String>,
    pub partition: Option<String>,
    pub reservation: Option<String>,
    pub gres: Option<String>,
    pub constraint: Option<String>,
    pub time: Option<String>,
    pub cpus_per_task: Option<NonZeroUsize>,
    pub setup_lines: Vec<String>,
    pub slurm_option: Vec<String>,
}

impl Options {
    pub fn is_wanted(&self) -> bool {
        self.slurm && std::env::var_os(ON_NODE).is_none()
    }

    /// What decides which compiler and device a task finds.
    pub fn machine(&self) -> impl serde::Serialize {
        (&self.partition, &self.gres, &self.constraint, &self.setup_lines)
    }

    /// Whether to use the allocation that we are in, as we do unless told to go elsewhere.
    fn stays_in_allocation(&self) -> bool {
        let elsewhere = [&self.account, &self.partition, &self.reservation];
        std::env::var_os("SLURM_JOB_ID").is_some()
            && elsewhere.iter().all(|option| option.is_none())
            && self.clusters().is_none()
    }

    /// The value of the last `--clusters` or `-M` among the other options.
    fn clusters(&self) -> Option<String> {
        let words = &self.slurm_option;
        let value = |(index, word): (usize, &String)| match word.as_str() {
            "-M" | "--cluster" | "--clusters" => words.get(index + 1).cloned(),
            _ => ["-M", "--cluster=", "--clusters="]
                .iter()
                .find_map(|flag| word.strip_prefix(flag))
                .map(String::from),
        };
        words.iter().enumerate().rev().find_map(value)
    }

    /// A script for a login shell, in which `module` is defined. A set-up line that fails ends it.
    fn script(&self, command: &str) -> String {
        let guarded = |line: &String| {
            let complaint = quote(&format!("error: the set-up line `{line}` failed"));
            format!("{{ {line}\n}} || {{ echo {complaint} >&2; exit 3; }}\n")
        };
        format!(
            "#!/bin/bash -l\n{}{command}\n",
            self.setup_lines.iter().map(guarded).collect::<String>()
        )
    }
}

fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// What one of Slurm's commands prints. If it fails, the error is its own words.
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
