//! The requests that change something.

use std::collections::BTreeSet;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Result, bail};
use serde::Deserialize;

use super::server::Reply;
use super::{ReviewState, listed};
use crate::class::batch::OutputFolder;
use crate::class::marking::{
    Conflict, Deduction, Edit, Note, Signature, Swap, has_same_sources, patch,
};
use crate::report::Points;
use crate::report::staff::Patch;
use crate::util::invalid::Invalid;
use crate::util::words::counted;

/// A save waits this long for the reports to follow. After that they do so in the background.
const PATIENCE: Duration = Duration::from_secs(2);

/// The student on the marker's page, and the version of their work that it shows.
#[derive(Deserialize)]
pub(super) struct Seen<T> {
    student: String,
    files: String,
    change: T,
}

#[derive(Deserialize)]
pub(super) struct EditedFile {
    text: String,
    reason: String,
    penalty: Points,
}

#[derive(Deserialize)]
pub(super) struct DeductionChange {
    #[serde(flatten)]
    swap: Swap<Deduction, Option<u32>>,
    /// The students whom the page lists as having it.
    #[serde(default)]
    holders: BTreeSet<String>,
}

impl ReviewState {
    pub(super) fn save_marks(self: &Arc<ReviewState>, seen: Seen<Vec<Edit>>) -> Result<Reply> {
        listed(&self.class()?, &seen.student)?;
        self.edit(&seen.student, Some(&seen.files), seen.change)?;
        self.publish(Some(seen.student))
    }

    /// It reaches those with no excuse, and those with the reason that the marker saw.
    pub(super) fn excuse_all(self: &Arc<ReviewState>, seen: Seen<Swap<String>>) -> Result<Reply> {
        let (mut changed, mut kept) = (0, 0);
        for student in
            self.class()?.students.iter().filter(|student| student.made(&seen.change.key))
        {
            let mut swap = seen.change.clone();
            if !self.marks.sheet(&student.id)?.excused.contains_key(&swap.key) {
                swap.was = None;
            }
            match self.edit(&student.id, None, vec![Edit::Excuse(swap)]) {
                Ok(()) => changed += 1,
                Err(error) => kept += error.downcast::<Conflict>().map(|_| 1)?,
            }
        }
        self.publish(None)?;
        let others = (kept > 0).then(|| format!("; {kept} kept an excuse with another reason"));
        Ok(Reply::text(&format!(
            "Saved for {}{}",
            counted(changed, "student"),
            others.unwrap_or_default()
        )))
    }

    /// A new deduction is given to the student on the page.
    pub(super) fn save_deduction(
        self: &Arc<ReviewState>,
        seen: Seen<DeductionChange>,
    ) -> Result<Reply> {
        let DeductionChange { swap, holders } = seen.change;
        let (class, is_new) = (self.class()?, swap.key.is_none());
        listed(&class, &seen.student)?;
        let number = self.marks.change_deduction(swap, &holders, &class)?;
        if is_new {
            self.edit(&seen.student, Some(&seen.files), vec![giving(number)])?;
        }
        self.publish(is_new.then_some(seen.student))
    }

    /// The browser sends the whole file as the marker left it.
    pub(super) fn save_patch(
        self: &Arc<ReviewState>,
        seen: Seen<Swap<serde_json::Value>>,
    ) -> Result<Reply> {
        let Swap { key: file, was, now } = seen.change;
        let EditedFile { text, reason, penalty } = serde_json::from_value(now.unwrap_or_default())?;
        let basis = self.bases.basis(&listed(&self.class()?, &seen.student)?.id)?;
        let mut sources = basis.received.unpatched.iter().chain(&basis.report.sources);
        let Some(source) = sources
            .find(|source| source.name == file)
            .filter(|_| has_same_sources(&seen.files, &basis.received.files))
        else {
            bail!(Invalid("the code has changed; discard this, and patch the new code".to_owned()));
        };
        let now = Some(Patch { reason, penalty, hunks: patch::between(&source.text, &text)? });
        let was = was.map(serde_json::from_value).transpose()?;
        self.save_marks(Seen {
            change: vec![Edit::Patch(Swap { key: file, was, now })],
            student: seen.student,
            files: seen.files,
        })
    }

    pub(super) fn grade_again(&self) -> Result<Reply> {
        let grading = self.bases.grading();
        if !self.can_grade_again(&grading) {
            bail!(Invalid(
                "this folder was graded elsewhere; run `cugrade grade` yourself".to_owned()
            ));
        }
        let command =
            duct::cmd(std::env::current_exe()?, &grading.arguments).dir(&grading.working_folder);
        let output = command.stdin_null().stdout_capture().stderr_capture().unchecked().run()?;
        // It prints its summary only if it came to its end.
        if output.stdout.is_empty() {
            let said = String::from_utf8_lossy(&output.stderr);
            bail!("{}", said.rsplit("error: ").next().unwrap_or_default().trim());
        }
        Ok(Reply::text("Graded again"))
    }

    /// Without `files`, the marks are for the submission as it is now.
    fn edit(&self, student: &str, files: Option<&str>, edits: Vec<Edit>) -> Result<()> {
        let basis = self.bases.basis(student)?;
        let signature =
            Signature { by: &self.marker, files: files.unwrap_or(&basis.received.files) };
        self.marks.change_sheet(student, |sheet, deductions| {
            let confirms = edits.iter().any(|edit| matches!(edit, Edit::Confirm));
            for edit in edits {
                edit.check(&basis.report, deductions)?;
                edit.make(sheet, &signature)?;
            }
            if confirms
                && let Some(doubt) = sheet.doubt(&basis.report, &basis.received.files, deductions)
            {
                let reason = doubt.reason;
                bail!(Invalid(format!(
                    "this was graded again, and {reason}; look at it once more"
                )));
            }
            Ok(())
        })
    }

    /// The mark is safe by now, so a grading that holds the folder must not hold up the marker.
    fn publish(self: &Arc<ReviewState>, only: Option<String>) -> Result<Reply> {
        let (desk, (done, outcome)) = (self.clone(), mpsc::channel());
        std::thread::spawn(move || {
            done.send(OutputFolder::open_graded(&desk.out, only.as_deref()).map(drop))
        });
        Ok(match outcome.recv_timeout(PATIENCE) {
            Ok(Ok(())) => Reply::text("Saved"),
            Ok(Err(error)) => Reply::text(&format!("Saved, but the reports are behind: {error:#}")),
            Err(_) => Reply::text("Saved; the reports will follow"),
        })
    }
}

/// The edit that gives a deduction on no line. Two markers who both make it get one note.
pub(super) fn giving(number: u32) -> Edit {
    let now = Some(Note { deduction: Some(number), ..Note::default() });
    Edit::Note(Swap { key: format!("deduction-{number}"), was: None, now })
}
