//! Turns a hand-in into the submission to build.

use anyhow::{Result, bail};

use super::{AutomaticResult, Batch, Received, WriteUp, basis};
use crate::class::marking::patch;
use crate::intake::{Handin, Submission};
use crate::util::invalid::Invalid;

impl Batch<'_> {
    /// Reads a hand-in, keeps its write-ups, and applies the staff's patches to what was read.
    pub fn receive(&self, handin: &Handin) -> Result<(Submission, Received)> {
        let mut submission = handin.read(self.assignment.expected());
        let mut received = Received::default();
        for document in handin.write_ups() {
            let copy = match document.bytes {
                Ok(bytes) => Ok(self.folder.bases().keep_copy(&handin.id, &bytes)?),
                Err(reason) => Err(reason),
            };
            received.write_ups.push(WriteUp { name: document.name, kind: document.kind, copy });
        }
        let sources = submission.files.iter().map(|file| file.source.text.as_bytes());
        let copies = received.write_ups.iter().flat_map(|write_up| &write_up.copy);
        received.files =
            format!("{}-{}", basis::digest(sources), basis::digest(copies.map(String::as_bytes)));
        let sheet = self.marks.sheet(&handin.id)?;
        received.patched = sheet.hunks_for(&received.files);
        // This is the last sight of the lines around a comment that was stored without them.
        if sheet.has_bare_anchors()
            && let Ok(AutomaticResult { report, received: old, .. }) =
                self.folder.bases().basis(&handin.id)
            && (&old.files, &old.patched) != (&received.files, &received.patched)
        {
            self.marks.change_sheet(&handin.id, |sheet, _| {
                sheet.complete_anchors(&report.sources, &old.files);
                Ok(())
            })?;
        }
        for (name, hunks) in &received.patched {
            let mut sources = submission.files.iter_mut().map(|file| &mut file.source);
            let source = sources.find(|source| source.name == *name);
            let Some((text, source)) =
                source.and_then(|source| Some((patch::apply(&source.text, hunks)?, source)))
            else {
                bail!(Invalid(format!(
                    "the patch for {name} of {} does not fit that file; remove it in `cugrade review`",
                    handin.id
                )));
            };
            received.unpatched.push(source.clone());
            source.text = text;
        }
        Ok((submission, received))
    }
}
