//! Keeps successful builds, named by everything that went into them.

use std::fs::{self, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::SystemTime;

use anyhow::Result;
use bytesize::GIB;
use walkdir::WalkDir;

use super::{Builder, Program, Recipe, SourceMap};
use crate::evidence::Build;
use crate::intake::Submission;
use crate::toolkit::cache_folder;

const MOST_BYTES: u64 = GIB;

pub(super) struct Entry {
    root: PathBuf,
    key: String,
}

impl Entry {
    pub fn new(builder: &Builder, submission: &Submission, recipe: &Recipe) -> Result<Entry> {
        let own_version = (env!("CARGO_PKG_VERSION"), env!("BUILD_CODE_HASH"));
        // Without a sandbox, a build can include files that it could not otherwise.
        let setting = (own_version, builder.toolkit, builder.shim, builder.sandbox.level());
        let mut key = blake3::Hasher::new();
        key.update(format!("{setting:?} {recipe:?} {submission:?}").as_bytes());
        for folder in &recipe.options.include {
            for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name() {
                let entry = entry?;
                if entry.file_type().is_file() {
                    let contents = blake3::hash(&fs::read(entry.path())?);
                    key.update(format!("{:?} {contents}", entry.path()).as_bytes());
                }
            }
        }
        Ok(Entry { root: cache_folder()?.join("builds"), key: key.finalize().to_hex().to_string() })
    }

    pub fn load(&self) -> Option<(Build, Program)> {
        let folder = self.root.join(&self.key);
        let (build, map): (Build, SourceMap) =
            serde_json::from_slice(&fs::read(folder.join("build.json")).ok()?).ok()?;
        let _ = File::open(&folder).and_then(|folder| folder.set_modified(SystemTime::now()));
        Some((build, Program::adopt(&folder.join("program"), map).ok()?))
    }

    /// A cache that cannot be written costs only time, so failures are ignored.
    pub fn store(&self, build: &Build, program: &Program) {
        static PRUNED: Once = Once::new();
        PRUNED.call_once(|| prune(&self.root));
        let store = || -> std::io::Result<()> {
            // It holds students' work.
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.root)?;
            let draft = tempfile::tempdir_in(&self.root)?;
            fs::copy(program.path(), draft.path().join("program"))?;
            fs::write(
                draft.path().join("build.json"),
                serde_json::to_vec(&(build, &program.map))?,
            )?;
            fs::rename(draft.path(), self.root.join(&self.key))
        };
        let _ = store();
    }
}

/// Removes the entries that were used longest ago, until the rest fit.
fn prune(root: &Path) {
    let entries = fs::read_dir(root).into_iter().flatten().flatten();
    let mut by_age: Vec<(SystemTime, PathBuf)> = entries
        .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())))
        .collect();
    by_age.sort();
    let mut kept_bytes = 0;
    for (_, folder) in by_age.iter().rev() {
        kept_bytes += folder.join("program").metadata().map_or(0, |program| program.len());
        if kept_bytes > MOST_BYTES {
            let _ = fs::remove_dir_all(folder);
        }
    }
}
