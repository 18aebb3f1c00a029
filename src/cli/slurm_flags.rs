//! The flags that send a command to a cluster.

use std::num::NonZeroUsize;

use crate::slurm;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Slurm")]
#[group(id = "slurm-options")]
pub(super) struct SlurmFlags {
    /// Build and run on the cluster's nodes; inside `salloc`, on those that you hold
    #[arg(long)]
    slurm: bool,
    #[arg(long, requires = "slurm", help = "The account to charge")]
    account: Option<String>,
    #[arg(long, requires = "slurm", help = "The partition to use")]
    partition: Option<String>,
    #[arg(long, requires = "slurm", help = "The reservation to use")]
    reservation: Option<String>,
    /// What each task needs [default: gpu:1, if the partition has GPUs]
    #[arg(long, requires = "slurm")]
    gres: Option<String>,
    /// Features that the nodes must have; name one GPU model if speed is graded
    #[arg(long, requires = "slurm")]
    constraint: Option<String>,
    /// The time limit of each task, as sbatch takes it
    #[arg(long, requires = "slurm")]
    time: Option<String>,
    /// The cores of each task
    #[arg(long, requires = "slurm", value_name = "N")]
    cpus_per_task: Option<NonZeroUsize>,
    /// A shell line to run first on the node, such as 'module load cuda'; may be repeated
    #[arg(long = "setup", requires = "slurm", value_name = "LINE")]
    setup_lines: Vec<String>,
    /// Any other option for Slurm, such as --mem=8G; may be repeated
    #[arg(long, requires = "slurm", value_name = "OPTION", allow_hyphen_values = true)]
    slurm_option: Vec<String>,
}

impl SlurmFlags {
    pub fn options(&self) -> slurm::Options {
        let flags = self.clone();
        slurm::Options {
            slurm: flags.slurm,
            account: flags.account,
            partition: flags.partition,
            reservation: flags.reservation,
            gres: flags.gres,
            constraint: flags.constraint,
            time: flags.time,
            cpus_per_task: flags.cpus_per_task,
            setup_lines: flags.setup_lines,
            slurm_option: flags.slurm_option,
        }
    }
}
