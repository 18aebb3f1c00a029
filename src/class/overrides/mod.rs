//! The staff's own decisions: scores, comments, lateness. They are laid over each report last.

mod late;
mod ruling;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

pub use self::ruling::Ruling;

use self::late::{Deadline, Policy};
use crate::assignment::Assignment;
use crate::intake::Handin;
use crate::util::invalid::{Invalid, suggest};
use crate::util::yaml::Document;

pub const TEMPLATE: &str = include_str!("template.yaml");

pub struct Overrides {
    document: Document,
    late: Option<Policy>,
    students: BTreeMap<String, Decisions>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OverridesFile {
    #[serde(rename = "format")]
    _format: u32,
    late: Option<Policy>,
    #[serde(default)]
    students: BTreeMap<String, Decisions>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Decisions {
    rubrics: BTreeMap<String, Mark>,
    comment: Option<String>,
    adjust: Option<f64>,
    score: Option<f64>,
    due: Option<Deadline>,
    extension_days: Option<u16>,
    days_late: Option<u16>,
    files: BTreeMap<String, String>,
}

/// Written as a number, or with these keys.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, remote = "Self")]
struct Mark {
    score: Option<f64>,
    comment: Option<String>,
}

impl Overrides {
    pub fn read(path: &Path, assignment: &Assignment) -> Result<Overrides, Invalid> {
        let document = Document::read(path)?;
        let OverridesFile { late, students, .. } = document.parse()?;
        let overrides = Overrides { document, late, students };
        if let Some((key, problem)) = overrides.late.as_ref().and_then(Policy::problem) {
            return Err(overrides.document.error_in(&["late", key], problem));
        }
        for (id, decisions) in &overrides.students {
            overrides.check(id, decisions, assignment)?;
        }
        Ok(overrides)
    }

    fn check(
        &self,
        id: &str,
        decisions: &Decisions,
        assignment: &Assignment,
    ) -> Result<(), Invalid> {
        let fail = |keys: &[&str], message: &str| {
            Err(self.document.error_in(&[&["students", id], keys].concat(), message))
        };
        let within = |keys: &[&str], points: Option<f64>, least: f64, most: f64| match points {
            Some(points) if !(least..=most).contains(&points) => {
                fail(keys, &format!("this must be from {least} to {most}"))
            }
            _ => Ok(()),
        };
        if self.students.keys().any(|other| other != id && other.eq_ignore_ascii_case(id)) {
            return fail(&[], "this student is listed twice; join the two entries");
        }
        for (name, mark) in &decisions.rubrics {
            let Some(rubric) = assignment.rubrics.iter().find(|rubric| rubric.id == *name) else {
                let nearest =
                    suggest(name, assignment.rubrics.iter().map(|rubric| rubric.id.as_str()));
                return fail(
                    &["rubrics", name],
                    &format!("there is no rubric `{name}`; {nearest}"),
                );
            };
            within(&["rubrics", name], mark.score, 0.0, rubric.points)?;
        }
        if let Some(name) = decisions.files.keys().find(|name| !assignment.files.contains(name)) {
            let nearest = suggest(name, assignment.files.iter().map(String::as_str));
            return fail(
                &["files", name],
                &format!("the assignment has no file `{name}`; {nearest}"),
            );
        }
        if decisions.due.is_some() && !self.late.as_ref().is_some_and(Policy::has_deadline) {
            return fail(
                &["due"],
                "give the class's `due` under `late` too, or use `extension_days`",
            );
        }
        let total = assignment.max_score();
        within(&["score"], decisions.score, 0.0, total)?;
        within(&["adjust"], decisions.adjust, -total, total)
    }

    /// Fails if the overrides name a student who is not in `ids`. A misspelt id would otherwise do
    /// nothing, unnoticed.
    pub fn require_known(&self, ids: &[&str]) -> Result<(), Invalid> {
        let is_unknown = |id: &&String| !ids.iter().any(|known| known.eq_ignore_ascii_case(id));
        self.students.keys().find(is_unknown).map_or(Ok(()), |id| {
            let nearest = suggest(id, ids.iter().copied());
            let message = format!("there is no student `{id}`; {nearest}");
            Err(self.document.error_in(&["students", id], &message))
        })
    }

    pub fn digest(&self) -> String {
        digest(&self.document.text)
    }

    pub fn has_deadline(&self) -> bool {
        self.late.as_ref().is_some_and(Policy::has_deadline)
    }

    fn decisions(&self, id: &str) -> Option<&Decisions> {
        let found = self.students.iter().find(|(known, _)| known.eq_ignore_ascii_case(id));
        found.map(|(_, decisions)| decisions)
    }

    pub fn sets_score(&self, id: &str) -> bool {
        self.decisions(id).is_some_and(|decisions| decisions.score.is_some())
    }

    pub fn chosen_files(&self, id: &str) -> BTreeMap<String, String> {
        self.decisions(id).map(|decisions| decisions.files.clone()).unwrap_or_default()
    }

    /// Whether there is a late policy, but nothing shows whether this hand-in was late.
    pub fn cannot_tell_lateness(&self, handin: &Handin) -> bool {
        let decisions = self.decisions(&handin.id);
        self.late.as_ref().is_some_and(|late| late.days_late(handin, decisions).is_none())
    }

    pub fn ruling(&self, handin: &Handin) -> Ruling {
        let decisions = self.decisions(&handin.id);
        let late = self.late.as_ref().and_then(|late| late.penalty(handin, decisions));
        let Some(Decisions { rubrics, comment, adjust, score, .. }) = decisions else {
            return Ruling { late, ..Ruling::default() };
        };
        let scores = rubrics.iter().filter_map(|(name, mark)| Some((name.clone(), mark.score?)));
        let comments =
            rubrics.iter().filter_map(|(name, mark)| Some((name.clone(), mark.comment.clone()?)));
        Ruling {
            scores: scores.collect(),
            comments: comments.collect(),
            comment: comment.clone(),
            adjust: *adjust,
            total: *score,
            late,
        }
    }
}

pub fn digest(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..16].to_owned()
}

impl<'de> Deserialize<'de> for Mark {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Mark, D::Error> {
        struct MarkVisitor;
        impl<'de> Visitor<'de> for MarkVisitor {
            type Value = Mark;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("a number such as 7.5, or `{ score: 7.5, comment: ... }`")
            }

            fn visit_f64<E: de::Error>(self, score: f64) -> Result<Mark, E> {
                Ok(Mark { score: Some(score), comment: None })
            }

            fn visit_u64<E: de::Error>(self, score: u64) -> Result<Mark, E> {
                self.visit_f64(score as f64)
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Mark, A::Error> {
                Mark::deserialize(MapAccessDeserializer::new(map))
            }
        }
        deserializer.deserialize_any(MarkVisitor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_input_panics_or_hangs() {
        let written = "format: 1\nlate: { percent_per_day: 10, due: 2026-10-04 23:59, timezone: UTC, grace_minutes: 5 }\n\
            students: { s: { rubrics: { runs: { score: 1 } }, adjust: -1, due: 2026-10-06 00:00, extension_days: 1 } }";
        let (file, assignment) =
            (tempfile::NamedTempFile::new().unwrap(), Assignment::bare(Default::default()));
        let mut handin = Handin::default();
        (handin.id, handin.submitted) =
            ("s".into(), crate::intake::Time::parse("2026-10-09 12:00"));
        crate::util::fuzz::survives(&[written.as_bytes()], |bytes| {
            std::fs::write(&file, bytes).unwrap();
            Overrides::read(file.path(), &assignment)
                .is_ok_and(|read| !read.cannot_tell_lateness(&handin))
        });
    }
}
