//! The files that the staff named when they graded. They go on applying, so that forgetting a flag
//! loses nothing. They are kept beside the marks, since grading again cannot make them anew.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::{Inputs, OutputFolder};
use crate::class::marking::Store;
use crate::class::{access, overrides};
use crate::report::class::Class;
use crate::util::files;
use crate::util::invalid::Invalid;

const FILE_NAME: &str = "choices.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Choices {
    /// Without one, the folder's own overrides apply.
    pub overrides: Option<PathBuf>,
    /// The digest of the folder's own overrides when another file took their place.
    displaced: Option<String>,
    pub roster: Option<PathBuf>,
    /// The ids in the overrides that meant a whole group before members could be named.
    pub whole_groups: Vec<String>,
}

impl Choices {
    fn path(folder: &Path) -> PathBuf {
        folder.join(Store::FOLDER).join(FILE_NAME)
    }

    pub fn stored(folder: &Path) -> Result<Option<Choices>> {
        let path = Choices::path(folder);
        if !path.exists() {
            return Ok(None);
        }
        Ok(serde_json::from_slice(&files::read(&path)?).map_err(|error| {
            Invalid(format!(
                "{} is damaged ({error}); remove it, and grade again with the `--roster` and \
                 `--overrides` that you used",
                path.display()
            ))
        })?)
    }

    pub(super) fn save(&self, folder: &Path) -> Result<()> {
        access::write(&Choices::path(folder), serde_json::to_vec(self)?)
    }

    /// The choices for this grading, and what the staff should know about them.
    pub(super) fn make(
        folder: &OutputFolder,
        inputs: &Inputs,
        earlier: Option<&Class>,
    ) -> Result<(Choices, Vec<String>)> {
        let (own, mut notes) = (OutputFolder::own_overrides_path(folder.path()), Vec::new());
        let stored = Choices::stored(folder.path())?;
        let was_graded = folder.path().join("students").exists();
        if stored.is_none() && earlier.is_none() && was_graded && inputs.overrides.is_none() {
            notes.push(format!(
                "This folder has lost the record of its last grading, so {} applies. If you had \
                 named another file, pass `--overrides` again",
                own.display()
            ));
        }
        let mut choices = stored.unwrap_or_else(|| Choices {
            overrides: earlier.map(|it| it.overrides_file.clone()).filter(|it| it.is_absolute()),
            ..Choices::default()
        });

        let is_same = |left: &Path, right: &Path| {
            left.canonicalize().is_ok_and(|real| right.canonicalize().ok() == Some(real))
        };
        if let Some(named) = &inputs.overrides {
            let before = choices.overrides.take();
            if let Some(before) = before.filter(|it| !is_same(it, named) && overrides::decides(it))
            {
                notes.push(format!("{} takes the place of {}", named.display(), before.display()));
            }
            choices.overrides = Some(std::path::absolute(named)?).filter(|it| !is_same(it, &own));
        }
        match &choices.overrides {
            None => choices.displaced = None,
            Some(named) => {
                if let Some(edit) = choices.ignored_edit(folder.path()) {
                    bail!(Invalid(edit));
                }
                if overrides::decides(&own) {
                    let [own, named] = [&own, named].map(|path| path.display());
                    notes.push(format!("Nothing in {own} applies, since {named} takes its place"));
                }
                choices.displaced = Some(overrides::digest_of(&own).unwrap_or_default());
            }
        }

        if let Some(named) = &inputs.roster {
            choices.roster = Some(std::path::absolute(named)?);
        } else if let Some(gone) = choices.roster.take_if(|path| !path.is_file()) {
            let lead = format!("The roster of the last grading, {}, is gone", gone.display());
            if earlier.is_some_and(Class::has_groups) {
                bail!(Invalid(format!("{lead}; the groups need one, so pass `--roster`")));
            }
            notes.push(lead);
        }
        Ok((choices, notes))
    }

    /// Says so if someone has written in the folder's own overrides while another file applies.
    pub(super) fn ignored_edit(&self, folder: &Path) -> Option<String> {
        let (own, named) = (OutputFolder::own_overrides_path(folder), self.overrides.as_ref()?);
        let is_edited = overrides::digest_of(&own)? != *self.displaced.as_ref()?;
        (is_edited && overrides::decides(&own)).then(|| {
            format!(
                "{0} has been edited, but this folder takes its overrides from {1}; move the \
                 entries there and remove {0}, or grade with `--overrides {0}` to use it alone",
                own.display(),
                named.display()
            )
        })
    }
}
