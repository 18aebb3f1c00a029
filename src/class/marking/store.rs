//! The files in `marking`. Each change reads, checks and replaces one file under a lock, so two
//! markers cannot undo each other's work, and a kill leaves the old file or the new.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::edit::{Swap, require_points, require_text};
use super::{Conflict, Deduction, Deductions, Sheet};
use crate::class::access;
use crate::report::class::Class;
use crate::util::invalid::Invalid;
use crate::util::words::counted;
use crate::util::yaml::Document;

const DEDUCTIONS: &str = "deductions.yaml";

pub struct Store {
    path: PathBuf,
}

impl Store {
    pub const FOLDER: &str = "marking";

    pub fn of(output_folder: &Path) -> Store {
        Store { path: output_folder.join(Store::FOLDER) }
    }

    fn sheet_path(&self, student: &str) -> PathBuf {
        self.path.join("students").join(format!("{student}.yaml"))
    }

    pub fn sheet(&self, student: &str) -> Result<Sheet> {
        read(&self.sheet_path(student))
    }

    pub fn sheets<'a>(&self, students: &[&'a str]) -> Result<BTreeMap<&'a str, Sheet>> {
        students.par_iter().map(|&id| Ok((id, self.sheet(id)?))).collect()
    }

    pub fn deductions(&self) -> Result<Deductions> {
        read(&self.path.join(DEDUCTIONS))
    }

    /// Saves nothing if `change` fails.
    pub fn change_sheet(
        &self,
        student: &str,
        change: impl FnOnce(&mut Sheet, &Deductions) -> Result<()>,
    ) -> Result<()> {
        let _lock = self.lock()?;
        let before = self.sheet(student)?;
        let mut sheet = before.clone();
        change(&mut sheet, &self.deductions()?)?;
        if sheet == before { Ok(()) } else { write(&self.sheet_path(student), &sheet) }
    }

    /// Adds, changes or removes a deduction, and gives its number. A new one has no key.
    pub fn change_deduction(
        &self,
        swap: Swap<Deduction, Option<u32>>,
        class: &Class,
    ) -> Result<u32> {
        let _lock = self.lock()?;
        let mut deductions = self.deductions()?;
        let all = &mut deductions.by_number;
        let twin = all.iter().find(|(_, other)| swap.now.as_ref() == Some(other));
        let next = all.keys().last().map_or(1, |last| last + 1);
        let number = swap.key.or(twin.map(|(&number, _)| number)).unwrap_or(next);
        let stored = all.get(&number);
        if stored != swap.was.as_ref() && stored != swap.now.as_ref() {
            bail!(Conflict::new(stored, None));
        }
        match swap.now {
            Some(deduction) => {
                check(&deduction, class)?;
                all.insert(number, deduction)
            }
            None => {
                self.require_unused(number)?;
                all.remove(&number)
            }
        };
        write(&self.path.join(DEDUCTIONS), &deductions)?;
        Ok(number)
    }

    /// Students who have left the class count too, since they may come back to it.
    fn require_unused(&self, number: u32) -> Result<()> {
        let mut holders = 0;
        for entry in fs::read_dir(self.path.join("students")).into_iter().flatten() {
            let path = entry?.path();
            if crate::util::yaml::has_extension(&path) {
                holders += u64::from(read::<Sheet>(&path)?.deductions().contains(&number));
            }
        }
        if holders > 0 {
            let holders = counted(holders, "student");
            bail!(Invalid(format!(
                "this deduction is given to {holders}; take it off first, or set its points to 0"
            )));
        }
        Ok(())
    }

    /// Grading does not take this lock, so marking can go on meanwhile.
    fn lock(&self) -> Result<File> {
        let lock = access::create(&self.path.join(".lock"))?;
        lock.lock().with_context(|| {
            format!(
                "cannot lock {}; copy the folder to a disk that can lock files",
                self.path.display()
            )
        })?;
        Ok(lock)
    }
}

fn check(deduction: &Deduction, class: &Class) -> Result<(), Invalid> {
    require_text(&deduction.text, "a deduction")?;
    let mut rubrics = class.students.iter().take(1).flat_map(|student| &student.rubrics);
    let most = match &deduction.rubric {
        Some(name) => (rubrics.find(|rubric| rubric.name == *name).map(|rubric| rubric.max_score))
            .ok_or_else(|| Invalid(format!("there is no rubric `{name}`")))?,
        None => class.max_score,
    };
    require_points(deduction.points, most, "this deduction")
}

fn read<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    match path.try_exists().with_context(|| format!("cannot read {}", path.display()))? {
        true => Ok(Document::read(path)?.parse()?),
        false => Ok(T::default()),
    }
}

fn write(path: &Path, value: &impl Serialize) -> Result<()> {
    access::write(path, serde_yaml::to_string(value)?)?;
    // Unlike a report, a mark cannot be made again after a power cut.
    Ok(File::open(path)?.sync_all()?)
}
