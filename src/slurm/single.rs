//! `check` and `run` from a login node: the same command again, on a node, with the same streams.

use std::io::IsTerminal;

use anyhow::{Context, Result};

use super::client::Client;
use super::queue::Queue;
use super::{ON_NODE, Options, quote};
use crate::run::device::Choice;
use crate::util::cache;

/// Gives the command's exit status.
pub fn repeat_on_node(options: &Options, device: Choice) -> Result<u8> {
    let queue = Queue::new(format!("cugrade-{}", std::process::id()), options.clusters());
    let client = Client::new(options, device, queue)?;
    // srun's own failures exit with 1 too, so the status comes back in a file.
    let cache = cache::folder()?;
    let folder = std::fs::create_dir_all(&cache)
        .and_then(|()| tempfile::Builder::new().prefix("slurm-").tempdir_in(&cache))
        .with_context(|| format!("cannot write in {}; set CUGRADE_CACHE_DIR", cache.display()))?;
    let (status, doomed) = (folder.path().join("status"), folder.path().to_owned());
    crate::util::interrupt::before_dying(move || drop(std::fs::remove_dir_all(doomed)))?;

    let words = std::env::args().skip(1).map(|word| quote(&word)).collect::<Vec<_>>().join(" ");
    let [program, here, file] =
        [std::env::current_exe()?, std::env::current_dir()?, status.clone()]
            .map(|path| quote(&path.to_string_lossy()));
    let script = options.script(&format!(
        "cd {here} || exit\n{ON_NODE}=1 {program} {words}\necho $? >{file}.part && mv {file}.part {file}"
    ));
    let mut args = ["--nodes=1", "--ntasks=1", "--quit-on-interrupt"].map(String::from).to_vec();
    args.extend(options.stays_in_allocation().then(|| "--overlap".to_owned()));
    args.extend(["/bin/bash", "-lc", &script].map(String::from));
    let mut srun = client.submitter("srun", &args)?.unchecked();
    if std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none() {
        srun = srun.env("CLICOLOR_FORCE", "1");
    }
    let has_finished = srun.run().context("cannot start `srun`")?.status.success();
    let written = std::fs::read_to_string(status).ok().filter(|_| has_finished);
    written.and_then(|status| status.trim().parse().ok()).with_context(|| {
        format!(
            "Slurm did not run the command to its end\n\
             help: see the reason above; cugrade, your files and {} must be on storage that the nodes share",
            cache.display()
        )
    })
}
