//! One grading of a class: joins the download, the roster and the overrides, and turns each
//! student's evidence into files in the output folder.

mod basis;
mod changes;
mod commits;
mod folder;
mod publish;
mod receive;

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, bail};
use rayon::prelude::*;

pub use self::basis::{Bases, Basis, Grading, Received, WriteUp};
pub use self::folder::OutputFolder;

use crate::assignment::Assignment;
use crate::class::export::Marks;
use crate::class::marking::Store;
use crate::class::overrides::Overrides;
use crate::evidence::Evidence;
use crate::grading;
use crate::intake::roster::{Layout, Roster};
use crate::intake::{Download, Handin, Pattern};
use crate::report::class::{Class, Student};
use crate::report::{FORMAT, Points, Report};
use crate::sandbox::{Level, Sandbox};
use crate::util::invalid::Invalid;

const MOST_NAMED: usize = 10;

/// Where a class's work is, and the staff's files about it.
pub struct Inputs {
    pub submissions: PathBuf,
    pub pattern: Option<Pattern>,
    pub roster: Option<PathBuf>,
    pub overrides: Option<PathBuf>,
}

pub struct Batch<'a> {
    assignment: &'a Assignment,
    pub folder: OutputFolder,
    pub handins: Vec<Handin>,
    marks: Store,
    overrides: Overrides,
    earlier: Option<Class>,
    /// The class's report so far. Its students and changes are filled in at the end.
    class: Class,
}

impl<'a> Batch<'a> {
    pub fn open(
        assignment: &'a Assignment,
        inputs: &Inputs,
        out: PathBuf,
        sandbox: Option<Level>,
    ) -> Result<Batch<'a>> {
        let roster = inputs.roster.as_deref().map(Roster::read).transpose()?;
        let not_students: Vec<PathBuf> =
            assignment.folder.iter().cloned().chain([out.clone()]).collect();
        let Download { layout, handins, strays } = Download::open(
            &inputs.submissions,
            inputs.pattern.as_ref(),
            roster.as_ref(),
            &assignment.files,
            &not_students,
        )?;
        let folder = OutputFolder::open(&out)?;
        let earlier = OutputFolder::class_in(&out)?;
        if let Some(other) = earlier.as_ref().filter(|class| class.assignment != assignment.name) {
            bail!(Invalid(format!(
                "{} holds the grades of `{}`; name another folder with `--out`",
                out.display(),
                other.assignment
            )));
        }
        // A file that was named once goes on applying, so that forgetting the flag loses nothing.
        let overrides_file = match (&inputs.overrides, &earlier) {
            (Some(path), _) => std::path::absolute(path)?,
            (None, Some(class)) if class.overrides_file.is_absolute() => {
                class.overrides_file.clone()
            }
            (None, _) => folder.own_overrides()?.to_owned(),
        };
        let overrides = Overrides::read(&out.join(&overrides_file), assignment)?;
        let class = Class {
            format: FORMAT,
            assignment: assignment.name.clone(),
            max_score: Points::new(assignment.max_score()),
            layout,
            overrides_file,
            overrides_digest: overrides.digest(),
            can_be_marked: true,
            ..Class::default()
        };
        // A mistake in a file of marks should show before anyone is graded.
        let marks = Store::of(&out);
        marks.deductions()?;
        marks.sheets(&handins.iter().map(|handin| handin.id.as_str()).collect::<Vec<_>>())?;
        let mut batch = Batch { assignment, folder, handins, marks, overrides, earlier, class };
        batch.note("These files belong to nobody, and were not graded", strays);
        roster.inspect(|roster| batch.consult(roster));
        batch.prepare_overrides(sandbox)?;
        Ok(batch)
    }

    fn note(&mut self, lead: &str, names: Vec<String>) {
        let rest = names.len().saturating_sub(MOST_NAMED);
        if !names.is_empty() {
            let more = if rest > 0 { format!(", and {rest} more") } else { String::new() };
            self.class
                .notes
                .push(format!("{lead}: {}{more}", names[..names.len() - rest].join(", ")));
        }
    }

    /// Takes the students' names from the roster, and finds who is only on one side.
    fn consult(&mut self, roster: &Roster) {
        let (mut present, mut strangers) = (HashSet::<usize>::new(), Vec::new());
        for handin in &mut self.handins {
            for person in &mut handin.people {
                let rows = roster.rows_of(person, self.class.layout);
                present.extend(rows);
                match rows {
                    [] => strangers.push(person.id.clone()),
                    // A group keeps its own name, by which its members are found again.
                    [row] if person.name.is_none() || self.class.layout != Layout::Moodle => {
                        let listed = roster.people[*row].clone().unwrap_or_default();
                        person.name = listed.name.or(person.name.take());
                        person.email = person.email.take().or(listed.email);
                    }
                    _ => {}
                }
            }
        }
        let absent = roster.people.iter().enumerate().filter(|(row, _)| !present.contains(row));
        self.class.absent = absent.filter_map(|(_, person)| person.clone()).collect();
        self.note("These handed in work, and are not on the roster", strangers);
        self.note("These rows of the roster cannot be read", roster.unreadable.clone());
    }

    fn prepare_overrides(&mut self, sandbox: Option<Level>) -> Result<()> {
        let absent: Vec<Handin> = self.class.absent.iter().map(Handin::empty).collect();
        let current: HashSet<&str> =
            self.handins.iter().chain(&absent).map(|handin| handin.id.as_str()).collect();
        let earlier = self.earlier.iter().flat_map(|class| &class.students);
        let gone: Vec<String> = earlier
            .map(|student| student.id.clone())
            .filter(|id| !current.contains(id.as_str()))
            .collect();
        let mut known: Vec<&str> = current.into_iter().collect();
        let reports =
            std::fs::read_dir(self.folder.path().join("students")).into_iter().flatten().flatten();
        let reported: Vec<String> =
            reports.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
        known.extend(reported.iter().map(String::as_str));
        known.sort();
        known.dedup();
        self.overrides.require_known(&known)?;
        self.note("These were graded before, and are not among these submissions", gone);

        let mut selected = None;
        for handin in &mut self.handins {
            handin.chosen_files = self.overrides.chosen_files(&handin.id);
            let repository = handin.root().map(|root| root.join(".git"));
            let is_own = |path: &PathBuf| path.symlink_metadata().is_ok_and(|found| found.is_dir());
            if let (Some(repository), None) = (repository.filter(is_own), handin.submitted)
                && self.overrides.has_deadline()
            {
                let sandbox = match &selected {
                    Some(sandbox) => sandbox,
                    None => selected.insert(Sandbox::select(sandbox)?),
                };
                handin.submitted = commits::last_commit(&repository, sandbox)?;
            }
        }
        let undated =
            self.handins.iter().filter(|handin| self.overrides.cannot_tell_lateness(handin));
        let undated = undated.map(|handin| handin.id.clone()).collect();
        self.note("Nothing says whether these were late, so they lose nothing unless you give `days_late`", undated);

        // Handing in nothing gives no score, unless the staff give one.
        let is_new = |handin: &Handin| self.handins.iter().all(|other| other.id != handin.id);
        let scored: Vec<Handin> = absent
            .into_iter()
            .filter(|handin| self.overrides.sets_score(&handin.id) && is_new(handin))
            .collect();
        self.handins.extend(scored);
        self.handins.sort_by(|left, right| left.id.cmp(&right.id));
        Ok(())
    }

    /// Judges one student's evidence, and writes their reports.
    pub fn record(
        &self,
        handin: &Handin,
        received: Received,
        evidence: &Evidence,
    ) -> Result<(Student, Report)> {
        let (sheet, deductions) = (self.marks.sheet(&handin.id)?, self.marks.deductions()?);
        let waived = sheet.waived_rules();
        let judged = grading::grade_excusing(self.assignment, evidence, &handin.id, &waived);
        let report = Report { name: handin.name(), ..judged };
        let basis = Basis { report, waived, ruling: self.overrides.ruling(handin), received };
        let report = basis.finish(&sheet, &deductions);
        self.folder.start_grading()?;
        self.folder.bases().replace(&basis, evidence)?;
        self.folder.write_report(&report)?;
        let student = Student {
            attachments: handin.attachments.clone(),
            ..Student::new(&report, handin.people.clone(), handin.feedback_prefix.clone())
        };
        Ok((basis.complete(student, &sheet, &deductions), report))
    }

    /// `assignment` opens the assignment from any folder, and `arguments` make cugrade grade again.
    pub fn finish(
        self,
        mut students: Vec<Student>,
        assignment: PathBuf,
        arguments: Vec<String>,
    ) -> Result<Class> {
        students.sort_by(|left, right| left.id.cmp(&right.id));
        let mut class = Class { students, ..self.class };
        if let Some(earlier) = &self.earlier {
            class.changes = changes::since(earlier, &class);
            Marks::keep_replaced(self.folder.path(), earlier, &class)?;
        }
        self.folder.bases().write_grading(&Grading {
            assignment: Some(assignment),
            starter: self.assignment.course.starter.clone(),
            harness: self.assignment.course.harness.clone(),
            out: self.folder.path().canonicalize()?,
            working_folder: std::env::current_dir()?,
            arguments,
        })?;
        self.folder.write_class(&class)?;
        self.folder.finish_grading()?;
        // Someone may have been marking meanwhile.
        self.folder.publish_marks(&mut class, None)?;
        Ok(class)
    }
}

/// Does the work for each item on this many threads, and stops at the first failure.
pub fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> Result<R> + Sync + Send,
) -> Result<Vec<R>> {
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(threads.min(items.len()).max(1)).build()?;
    pool.install(|| items.par_iter().with_max_len(1).map(work).collect())
}
