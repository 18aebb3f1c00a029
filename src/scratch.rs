//! Temporary folders, all under one root so that an interrupted run can remove them.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tempfile::TempDir;

static ROOT: Mutex<Option<TempDir>> = Mutex::new(None);

/// A new, empty folder that is removed when the value is dropped.
pub fn folder(purpose: &str) -> Result<TempDir> {
    let prefix = format!("{purpose}-");
    let mut builder = tempfile::Builder::new();
    builder.prefix(&prefix).permissions(Permissions::from_mode(0o700));
    builder.tempdir_in(root()?).context("cannot make a folder")
}

/// Lets other users pass through the root, which it returns. Each folder in it stays closed.
pub fn allow_passage() -> Result<PathBuf> {
    let root = root()?;
    fs::set_permissions(&root, Permissions::from_mode(0o711))?;
    Ok(root)
}

fn root() -> Result<PathBuf> {
    let mut root = ROOT.lock().expect("nothing panics while holding the lock");
    if let Some(root) = &*root {
        return Ok(root.path().to_owned());
    }
    let made = std::env::temp_dir()
        .canonicalize()
        .and_then(|parent| tempfile::Builder::new().prefix("cugrade-").tempdir_in(parent))
        .context("cannot make a temporary folder; set TMPDIR to a folder you can write")?;
    // Submissions are staged here, and other users of the machine may be students.
    fs::set_permissions(made.path(), Permissions::from_mode(0o700))?;
    remove_on_interrupt()?;
    Ok(root.insert(made).path().to_owned())
}

/// Removes every scratch folder. Call it last.
pub fn remove_all() {
    ROOT.lock().expect("nothing panics while holding the lock").take();
}

fn remove_on_interrupt() -> Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    std::thread::spawn(move || {
        if let Some(signal) = signals.forever().next() {
            // Holding the lock to the end stops other threads from making a new root.
            let mut root = ROOT.lock().expect("nothing panics while holding the lock");
            root.take();
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
    Ok(())
}
