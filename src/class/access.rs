//! Who can open what is in an output folder, which holds hidden answers and the students' work.
//!
//! It is its owner's alone, unless its group may write in it. A group that may only read is often
//! every user of the machine. All that is written takes after its folder, and not after the umask,
//! so that no TA shuts another out.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::Once;

use anyhow::{Context, Result};

use crate::util::files;

/// Everything that cugrade keeps at the top of an output folder.
const OWN_NAMES: [&str; 14] = [
    ".lock",
    ".publishing",
    ".review",
    ".slurm",
    ".unfinished",
    "class.json",
    "feedback.zip",
    "grades.csv",
    "index.html",
    "marking",
    "marks.json",
    "overrides.yaml",
    "students",
    "upload.csv",
];

const GROUP: u32 = 0o070;
const GROUP_READS: u32 = 0o040;
const GROUP_WRITES: u32 = 0o020;
const OTHERS: u32 = 0o007;
const SETS_GROUP: u32 = 0o2000;
const STICKY: u32 = 0o1000;
const PRIVATE_FILE: u32 = 0o600;
const PRIVATE_FOLDER: u32 = 0o700;

/// The group that shares a folder, if one does. A sticky folder, such as `/tmp`, is everyone's.
fn sharing_group(folder: &Path) -> Option<u32> {
    let found = folder.metadata().ok()?;
    (found.mode() & (GROUP_WRITES | STICKY) == GROUP_WRITES).then(|| found.gid())
}

/// Opens something new to the group. If it cannot be given that group, it stays private.
fn share(new: &File, group: Option<u32>, mode: u32) {
    let has_group = |found: Metadata| Some(found.gid()) == group;
    if group.is_some() && (new.metadata().is_ok_and(has_group) || fchown(new, None, group).is_ok())
    {
        // A file system that has no modes refuses this.
        let _ = new.set_permissions(Permissions::from_mode(mode));
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."))
}

/// Makes a folder inside the output folder, and those above it.
pub fn make_folder(path: &Path) -> Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    make_folder(parent(path))?;
    match fs::DirBuilder::new().mode(PRIVATE_FOLDER).create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        made => made.and_then(|()| File::open(path)).map(|new| {
            share(&new, sharing_group(parent(path)), SETS_GROUP | PRIVATE_FOLDER | GROUP)
        }),
    }
    .with_context(|| format!("cannot write in {}", parent(path).display()))
}

/// Like [`files::write`].
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    replace(path, contents.as_ref(), |_| Ok(()))
}

/// Like [`write`], for what cannot be made again after a power cut.
pub fn write_durably(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    replace(path, contents.as_ref(), File::sync_all)?;
    sync_folder(parent(path))
}

/// Puts the names in a folder on the disk.
pub fn sync_folder(path: &Path) -> Result<()> {
    match File::open(path).and_then(|folder| folder.sync_all()) {
        // Some network file systems cannot, since their server does it.
        Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(()),
        synced => synced.with_context(|| format!("cannot write in {}", path.display())),
    }
}

fn replace(path: &Path, contents: &[u8], finish: fn(&File) -> io::Result<()>) -> Result<()> {
    make_folder(parent(path))?;
    files::write_prepared(path, contents, PRIVATE_FILE, |new| share_file(new, path), finish)
}

/// Opens an empty file, such as a lock, and makes it if need be.
pub fn create(path: &Path) -> Result<File> {
    make_folder(parent(path))?;
    let opened = File::options().append(true).create(true).mode(PRIVATE_FILE).open(path);
    let file = opened.with_context(|| format!("cannot write in {}", parent(path).display()))?;
    share_file(&file, path);
    Ok(file)
}

fn share_file(file: &File, path: &Path) {
    share(file, sharing_group(parent(path)), 0o660);
}

/// Makes the output folder, or closes one that is open. A folder that also holds other things,
/// such as the current one, is left as it is, and what cugrade keeps in it is closed.
pub fn close_folder(path: &Path) -> Result<()> {
    let cannot_write = || format!("cannot write in {}", path.display());
    if !path.is_dir() {
        fs::create_dir_all(path).with_context(cannot_write)?;
        // This is how a course gives its staff a place of their own.
        let has = |path: &Path, bits| path.metadata().is_ok_and(|found| found.mode() & bits != 0);
        if has(parent(path), SETS_GROUP) && has(path, GROUP_READS) {
            let group = sharing_group(parent(path));
            share(&File::open(path)?, group, SETS_GROUP | PRIVATE_FOLDER | GROUP);
        }
    }
    let names =
        fs::read_dir(path).with_context(cannot_write)?.flatten().map(|entry| entry.file_name());
    let (own, others): (Vec<_>, Vec<_>) =
        names.partition(|name| files::is_draft(name) || OWN_NAMES.iter().any(|own| name == own));
    let unwanted = if sharing_group(path).is_some() { OTHERS } else { GROUP | OTHERS };
    let is_open = |path: &Path| path.metadata().is_ok_and(|found| found.mode() & unwanted != 0);
    let is_sticky = path.metadata()?.mode() & STICKY != 0;
    if others.is_empty() && !is_sticky && is_open(path) {
        // Only the owner can, and anyone else goes on to what they own inside it.
        let _ = take_away(path, unwanted);
    }
    let inside = own.iter().map(|name| path.join(name)).filter(|inner| !inner.is_symlink());
    let open: Vec<PathBuf> = inside.filter(|inner| is_open(path) && is_open(inner)).collect();
    let closed = open.iter().map(|inner| take_away(inner, unwanted).is_ok() && !is_open(inner));
    if closed.filter(|is_closed| !is_closed).count() > 0 {
        static SAID: Once = Once::new();
        SAID.call_once(|| {
            eprintln!(
                "note: other users can read the hidden answers and the students' work in {0}, and \
                 only its owner can close it: `chmod {1}-rwx '{0}'`",
                path.display(),
                if unwanted == OTHERS { "o" } else { "go" }
            )
        });
    }
    Ok(())
}

fn take_away(path: &Path, bits: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(path.metadata()?.mode() & !bits))
}
