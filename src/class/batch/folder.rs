//! The folder that a class is graded into. One command uses it at a time, and each file in it is
//! replaced whole, so a grader can be killed at any moment.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use walkdir::{DirEntry, WalkDir};

use super::{Choices, identity};
use crate::class::marking::Store;
use crate::class::migrations::{self, folder::NewerFormat};
use crate::class::{access, overrides};
use crate::report::Report;
use crate::report::class::{AttentionKind, Class};
use crate::report::render::{Format, gradebook, html};
use crate::util::files;
use crate::util::invalid::Invalid;

const CLASS: &str = "class.json";
const OVERRIDES: &str = "overrides.yaml";
const LOCK: &str = ".lock";
/// This file exists from the first report of a grading until the class's own files are written.
/// While it exists, those files may disagree with the reports.
const UNFINISHED: &str = ".unfinished";

pub struct OutputFolder {
    path: PathBuf,
    _lock: File,
}

impl OutputFolder {
    /// Makes the folder, and waits until no other command is using it.
    pub fn open(path: &Path) -> Result<OutputFolder> {
        let announce =
            || eprintln!("note: waiting for another cugrade that is using {}", path.display());
        OutputFolder::lock(path, announce)
    }

    fn lock(path: &Path, before_waiting: impl FnOnce()) -> Result<OutputFolder> {
        access::close_folder(path)?;
        let lock = access::create(&path.join(LOCK))?;
        // Some network file systems cannot lock. Each file is still replaced whole there.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            before_waiting();
            lock.lock()?;
        }
        if path.join(UNFINISHED).exists() {
            // A draft among the marks may be a marker's save in progress.
            let is_ours = |entry: &DirEntry| entry.path() != path.join(Store::FOLDER);
            let entries =
                WalkDir::new(path).max_depth(4).into_iter().filter_entry(is_ours).flatten();
            for draft in entries.filter(|entry| files::is_draft(entry.file_name())) {
                let _ = fs::remove_file(draft.path());
            }
        }
        Ok(OutputFolder { path: path.to_owned(), _lock: lock })
    }

    /// Opens a folder whose grading came to its end, with every mark in its reports. If only one
    /// student's marks can be new, `marked` names them.
    pub fn open_graded(path: &Path, marked: Option<&str>) -> Result<(OutputFolder, Class)> {
        let refuse = |problem: &str| Invalid(format!("{}: {problem}", path.display()));
        let never_graded = || refuse("no class was graded into it; run `cugrade grade` first");
        // Opening a folder closes it to other users, which must not befall one named by mistake.
        if ![CLASS, LOCK].iter().any(|name| path.join(name).exists()) {
            bail!(never_graded());
        }
        // Saves wait for each other all the time, which is not worth a note.
        let folder = if marked.is_some() {
            OutputFolder::lock(path, || ())
        } else {
            OutputFolder::open(path)
        }?;
        if path.join(UNFINISHED).exists() {
            bail!(refuse("grading did not finish; run the same `cugrade grade` again"));
        }
        let mut class = OutputFolder::class_in(path)?.ok_or_else(never_graded)?;
        folder.migrate(&mut class)?;
        folder.publish_marks(&mut class, marked)?;
        Ok((folder, class))
    }

    /// Fails unless the folder's scores are all that grading again would give.
    pub fn open_finished(path: &Path) -> Result<(OutputFolder, Class)> {
        let (folder, class) = OutputFolder::open_graded(path, None)?;
        if let Some(edit) = Choices::stored(path)?.and_then(|it| it.ignored_edit(path)) {
            bail!(Invalid(edit));
        }
        if let Some(change) = OutputFolder::unapplied_change(path, &class) {
            bail!(Invalid(format!(
                "{}: {change}; run the same `cugrade grade` again to apply it",
                path.display()
            )));
        }
        Ok((folder, class))
    }

    /// What the staff have changed that only grading again can apply.
    pub fn unapplied_change(path: &Path, class: &Class) -> Option<String> {
        // A missing overrides file is no error, since the folder may have been copied without it.
        let digest = overrides::digest_of(&path.join(&class.overrides_file));
        if digest.is_some_and(|digest| digest != class.overrides_digest) {
            return Some(format!("{} has changed", class.overrides_file.display()));
        } else if let Some(change) = identity::changed_points(path, class) {
            return Some(change);
        }
        let mut students = class.students.iter();
        let waiting = students.find(|student| student.needs(AttentionKind::UnappliedMarks))?;
        Some(format!("a patch or an excuse for {} has changed", waiting.id))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn page(&self, student: &str) -> PathBuf {
        self.path.join("students").join(student).join("report.html")
    }

    pub(super) fn own_overrides_path(folder: &Path) -> PathBuf {
        folder.join(OVERRIDES)
    }

    /// The name of the folder's own overrides, which are started from a template if there are none.
    pub(super) fn own_overrides(&self) -> Result<&'static Path> {
        if self.path.join(OVERRIDES).symlink_metadata().is_err() {
            access::write(&self.path.join(OVERRIDES), overrides::TEMPLATE)?;
        }
        Ok(Path::new(OVERRIDES))
    }

    /// The class as it was last graded into a folder, if it has been. This needs no lock.
    pub fn class_in(folder: &Path) -> Result<Option<Class>> {
        let path = folder.join(CLASS);
        if !path.exists() {
            return Ok(None);
        }
        let class = migrations::folder::class_from_json(&files::read(&path)?).map_err(|error| {
            Invalid(match error.is::<NewerFormat>() {
                true => format!("{} is from a newer cugrade; update yours", path.display()),
                false => {
                    format!("{} is damaged ({error}); remove it and grade again", path.display())
                }
            })
        })?;
        Ok(Some(class))
    }

    pub(super) fn start_grading(&self) -> Result<()> {
        access::create(&self.path.join(UNFINISHED)).map(drop)
    }

    pub(super) fn finish_grading(&self) -> Result<()> {
        Ok(fs::remove_file(self.path.join(UNFINISHED))?)
    }

    pub(super) fn write_report(&self, folder: &str, report: &Report) -> Result<()> {
        for (extension, format) in
            [("html", Format::Html), ("md", Format::Markdown), ("json", Format::Json)]
        {
            access::write(&self.page(folder).with_extension(extension), format.render(report))?;
        }
        Ok(())
    }

    pub(in crate::class) fn write_class(&self, class: &Class) -> Result<()> {
        access::write(&self.path.join("grades.csv"), gradebook::render(class)?)?;
        access::write(&self.path.join("index.html"), html::class_page(class))?;
        access::write(&self.path.join(CLASS), serde_json::to_vec(class)?)
    }
}
