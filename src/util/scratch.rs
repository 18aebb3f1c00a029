//! Temporary folders, all under one root so that an interrupted run can remove them, and the next
//! run can remove those of one that was killed.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use rustix::fs::Access;
use tempfile::TempDir;

use crate::util::interrupt;

const PREFIX: &str = "cugrade-";
const USUAL_PARENTS: [&str; 2] = ["/tmp", "/var/tmp"];

static ROOT: Mutex<Option<Root>> = Mutex::new(None);
static HAS_CLEANUP: AtomicBool = AtomicBool::new(false);

struct Root {
    path: PathBuf,
    /// Locked for as long as this process lives.
    _marker: File,
}

impl Drop for Root {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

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

/// Removes every scratch folder. Call it last.
pub fn remove_all() {
    locked_root().take();
}

fn locked_root() -> MutexGuard<'static, Option<Root>> {
    ROOT.lock().unwrap_or_else(PoisonError::into_inner)
}

fn root() -> Result<PathBuf> {
    let mut root = locked_root();
    if let Some(root) = &*root {
        return Ok(root.path.clone());
    }
    // The cleanup comes first, so that no signal finds a root that nobody will remove.
    if !HAS_CLEANUP.swap(true, Ordering::Relaxed) {
        interrupt::before_dying(|| {
            let mut root = locked_root();
            root.take();
            // Holding the lock to the end stops other threads from making a new root.
            std::mem::forget(root);
        })?;
    }
    let made = make_root()
        .context("cannot make a temporary folder; set TMPDIR to a folder you can write")?;
    Ok(root.insert(made).path.clone())
}

/// The folder that holds the root. Makefiles, nvcc and the loader split or expand a path with spaces
/// or punctuation in it, however we quote it, so such a `TMPDIR` is passed over.
pub fn parent() -> std::io::Result<PathBuf> {
    let is_plain = |path: &PathBuf| {
        let mut bytes = path.as_os_str().as_encoded_bytes().iter();
        bytes.all(|byte| byte.is_ascii_alphanumeric() || b"/._-+@".contains(byte))
    };
    let wanted = std::env::temp_dir().canonicalize()?;
    let usual = USUAL_PARENTS.iter().flat_map(fs::canonicalize);
    let usable = usual.filter(|path| rustix::fs::access(path, Access::WRITE_OK).is_ok());
    std::iter::once(wanted).chain(usable).find(is_plain).ok_or_else(|| {
        std::io::Error::other("its path may have only letters, digits and any of `/._-+@`")
    })
}

fn make_root() -> std::io::Result<Root> {
    let parent = parent()?;
    // A lock may be invisible to other machines that share the folder.
    let name = format!("in-use-on-{}", rustix::system::uname().nodename().to_string_lossy());
    remove_abandoned(&parent, &name);
    // Submissions are staged here, and other users of the machine may be students.
    let folder = tempfile::Builder::new()
        .prefix(PREFIX)
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(parent)?;
    let marker = tempfile::NamedTempFile::new_in(&folder)?;
    let marker = match marker.as_file().try_lock() {
        Ok(()) => marker.persist(folder.path().join(name))?,
        // A root with no marker is never mistaken for an abandoned one.
        Err(_) => marker.into_file(),
    };
    Ok(Root { path: folder.keep(), _marker: marker })
}

fn remove_abandoned(parent: &Path, marker_name: &str) {
    let user = rustix::process::geteuid().as_raw();
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let is_ours = entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.metadata().is_ok_and(|found| found.is_dir() && found.uid() == user);
        let marker = || File::options().write(true).open(entry.path().join(marker_name));
        if is_ours && marker().is_ok_and(|marker| marker.try_lock().is_ok()) {
            remove(&entry.path());
        }
    }
}

fn remove(folder: &Path) {
    if fs::remove_dir_all(folder).is_err() {
        // A program may have made folders that nobody can list, or nested them past our descriptors.
        let script = "chmod -R u+rwx \"$0\"; rm -rf \"$0\"";
        let _ = duct::cmd!("/bin/sh", "-c", script, folder).stderr_null().unchecked().run();
    }
}
