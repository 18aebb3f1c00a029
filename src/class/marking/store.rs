//! The files in `marking`. Each change reads, checks and replaces one file under a lock, so two
//! markers cannot undo each other's work, and a kill leaves the old file or the new.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rayon::prelude::*;

use super::edit::{Swap, require_points, require_text};
use super::file::{read, write};
use super::{Conflict, Deduction, Deductions, Sheet};
use crate::class::access;
use crate::report::class::Class;
use crate::util::invalid::Invalid;
use crate::util::words::counted;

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
        if sheet == before { Ok(()) } else { self.save(&self.sheet_path(student), &sheet) }
    }

    fn save(&self, path: &Path, value: &impl serde::Serialize) -> Result<()> {
        let is_new = !path.exists();
        write(path, value)?;
        // The folders that lead to it may be new too.
        if is_new {
            access::sync_folder(&self.path)?;
            access::sync_folder(&self.path.join(".."))?;
        }
        Ok(())
    }

    /// The sheets of all who have one, whether or not they are still in the class.
    pub fn sheets_except(&self, skips: impl Fn(&str) -> bool) -> Result<BTreeMap<String, Sheet>> {
        let mut sheets = BTreeMap::new();
        for entry in fs::read_dir(self.path.join("students")).into_iter().flatten() {
            let name = entry?.file_name();
            let id = name.to_str().and_then(|name| name.strip_suffix(".yaml"));
            if let Some(id) = id.filter(|id| !skips(id)) {
                sheets.insert(id.to_owned(), self.sheet(id)?);
            }
        }
        Ok(sheets)
    }

    /// Adds, changes or removes a deduction, and gives its number. A new one has no key. One that
    /// is removed comes off its holders, all of whom must be among `holders_seen`.
    pub fn change_deduction(
        &self,
        swap: Swap<Deduction, Option<u32>>,
        holders_seen: &BTreeSet<String>,
        class: &Class,
    ) -> Result<u32> {
        let _lock = self.lock()?;
        let mut deductions = self.deductions()?;
        let all = &mut deductions.by_number;
        let twin = all.iter().find(|(_, other)| swap.now.as_ref() == Some(other));
        let last = deductions.last_number.max(all.keys().last().copied().unwrap_or(0));
        let number = swap.key.or(twin.map(|(&number, _)| number)).unwrap_or(last + 1);
        deductions.last_number = last.max(number);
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
                self.take_off_everyone(number, holders_seen)?;
                all.remove(&number)
            }
        };
        self.save(&self.path.join(DEDUCTIONS), &deductions)?;
        Ok(number)
    }

    fn take_off_everyone(&self, number: u32, holders_seen: &BTreeSet<String>) -> Result<()> {
        let mut holders = self.sheets_except(|_| false)?;
        holders.retain(|_, sheet| sheet.deductions().contains(&number));
        let unseen = holders.keys().filter(|id| !holders_seen.contains(*id)).count();
        if unseen > 0 {
            bail!(Invalid(format!(
                "this deduction is given to {} whom the page did not list; look at the list again",
                counted(unseen as u64, "student")
            )));
        }
        for (student, mut sheet) in holders {
            sheet.notes.retain(|_, note| {
                note.mark.deduction != Some(number)
                    || note.mark.without_deduction().map(|rest| note.mark = rest).is_some()
            });
            self.save(&self.sheet_path(&student), &sheet)?;
        }
        Ok(())
    }

    /// Grading does not hold this lock, so marking can go on meanwhile.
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
