//! Temporary folders, all under one root so that an interrupted run can remove them.

use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::interrupt;

static ROOT: Mutex<Option<TempDir>> = Mutex::new(None);

/// A new, empty folder that is removed when the value is dropped.
pub fn folder(purpose: &str) -> Result<TempDir> {
    let prefix = format!("{purpose}-");
    tempfile::Builder::new().prefix(&prefix).tempdir_in(root()?).context("cannot make a folder")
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
    fs::set_permissions(made.path(), std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    interrupt::before_dying(|| {
        let mut root = ROOT.lock().expect("nothing panics while holding the lock");
        root.take();
        // Holding the lock to the end stops other threads from making a new root.
        std::mem::forget(root);
    })?;
    Ok(root.insert(made).path().to_owned())
}

/// Removes every scratch folder. Call it last.
pub fn remove_all() {
    ROOT.lock().expect("nothing panics while holding the lock").take();
}
