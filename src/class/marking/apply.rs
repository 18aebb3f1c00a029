//! Lays a student's marks over what the checks gave.

use std::collections::{BTreeMap, BTreeSet};

use super::{Deductions, Note, Sheet, is_same_submission};
use crate::report::class::STAFF_DEDUCTION;
use crate::report::staff::{Excuse, Hunk, Remark, mistake_of_rubric};
use crate::report::{AdjustmentKind, Points, Report, RubricResult, RubricStatus};
use crate::rules::{self, Rule};

/// After some mistakes nothing ran, so there is no score to give back.
pub fn can_be_excused(mistake: &str) -> bool {
    use rules::{ambiguous_file, compile_error, unreadable_file};
    let fatal = [&compile_error::RULE, &ambiguous_file::RULE, &unreadable_file::RULE];
    mistake != STAFF_DEDUCTION && fatal.iter().all(|rule| rule.id != mistake)
}

fn can_be_waived(mistake: &str) -> bool {
    rules::find(mistake).is_some_and(Rule::can_be_waived)
}

impl Sheet {
    /// The excused rules that the checks can do without. Judging again shows what else was wrong.
    pub fn waived_rules(&self) -> BTreeSet<String> {
        self.excused.keys().filter(|mistake| can_be_waived(mistake)).cloned().collect()
    }

    /// The hunks of each patch that was made for this version of the submission.
    pub fn hunks_for(&self, files: &str) -> BTreeMap<String, Vec<Hunk>> {
        let fitting =
            self.patches.iter().filter(|(_, patch)| is_same_submission(&patch.files, files));
        fitting.map(|(file, patch)| (file.clone(), patch.mark.hunks.clone())).collect()
    }

    /// `patched` has the hunks that were in the build which the report is of.
    pub fn apply(
        &self,
        report: &mut Report,
        deductions: &Deductions,
        patched: &BTreeMap<String, Vec<Hunk>>,
    ) {
        report.comment = self.comment.as_ref().map(|comment| comment.mark.clone());
        report.remarks = self.remarks(report, deductions);
        report.excused = (self.excused.iter())
            .map(|(mistake, reason)| Excuse {
                mistake: mistake.clone(),
                reason: reason.mark.clone(),
            })
            .collect();
        let scores: Vec<_> =
            report.rubrics.iter().map(|rubric| self.score(rubric, report)).collect();
        for (rubric, score) in report.rubrics.iter_mut().zip(scores) {
            rubric.comment = self.rubric_comments.get(&rubric.name).map(|text| text.mark.clone());
            score.inspect(|&score| rubric.set_by_staff(score));
        }
        report.add_up();
        for (file, patch) in &self.patches {
            if patched.get(file) == Some(&patch.mark.hunks) {
                let reason = format!("{file} was patched");
                report.adjust(AdjustmentKind::Staff, -patch.mark.penalty.value(), reason);
                report.patches.insert(file.clone(), patch.mark.clone());
            }
        }
        for number in self.deductions() {
            let found = deductions.by_number.get(&number);
            if let Some(deduction) = found.filter(|deduction| deduction.rubric.is_none()) {
                report.adjust(
                    AdjustmentKind::Staff,
                    -deduction.points.value(),
                    deduction.text.clone(),
                );
            }
        }
    }

    /// The rubric's score, if the marks give it one.
    fn score(&self, rubric: &RubricResult, report: &Report) -> Option<Points> {
        let own =
            report.remarks.iter().filter(|remark| remark.rubric.as_ref() == Some(&rubric.name));
        let lost: Vec<Points> = own.filter_map(|remark| remark.points_lost).collect();
        let start = match self.scores.get(&rubric.name) {
            Some(score) => score.mark,
            None if self.gives_back(rubric, report) => rubric.max_score,
            None if lost.is_empty() => return None,
            None if rubric.manual => rubric.max_score,
            None => rubric.score?,
        };
        let lost: Points = lost.into_iter().sum();
        Some(Points::new((start.value().min(rubric.max_score.value()) - lost.value()).max(0.0)))
    }

    /// Whether the rubric failed through an excused mistake that the checks cannot do without.
    fn gives_back(&self, rubric: &RubricResult, report: &Report) -> bool {
        let cause = report.cause_of(rubric);
        let findings = report.findings.iter().enumerate().filter(|&(index, finding)| {
            cause == Some(index) || finding.rubric.as_ref() == Some(&rubric.name)
        });
        let mut rules =
            findings.map(|(_, finding)| &finding.rule).filter(|rule| !can_be_waived(rule));
        (rubric.points_lost() > 0.0 && self.excused.contains_key(&mistake_of_rubric(&rubric.name)))
            || (rubric.status == RubricStatus::Failed
                && rules.any(|rule| self.excused.contains_key(rule)))
    }

    /// In the order of their lines. A deduction costs its points once, however many lines have it.
    fn remarks(&self, report: &Report, deductions: &Deductions) -> Vec<Remark> {
        let place = |note: &Note| note.at.as_ref()?.find(&report.sources);
        let mut notes: Vec<_> =
            self.notes.values().map(|note| (place(&note.mark), &note.mark)).collect();
        notes.sort_by(|left, right| left.0.cmp(&right.0));
        let mut charged = BTreeSet::new();
        let remarks = notes.into_iter().map(|(location, note)| {
            let deduction = note.deduction.and_then(|number| deductions.by_number.get(&number));
            let words = deduction.map(|deduction| &deduction.text).into_iter().chain(&note.text);
            Remark {
                text: words.map(String::as_str).collect::<Vec<_>>().join("\n"),
                location,
                rubric: deduction.and_then(|deduction| deduction.rubric.clone()),
                points_lost: (deduction.map(|deduction| deduction.points))
                    .filter(|_| charged.insert(note.deduction)),
            }
        });
        remarks.filter(|remark| !remark.text.is_empty()).collect()
    }

    /// Why a person should look at these marks again, if one should.
    pub fn doubt(&self, report: &Report, files: &str, deductions: &Deductions) -> Option<String> {
        if self.hunks_for(files).len() < self.patches.len() {
            return Some(
                "the submission has changed, so its patch is not applied; remove the patch".into(),
            );
        }
        if self.clone().files_seen().any(|seen| !is_same_submission(seen, files)) {
            return Some("the submission has changed since it was marked".to_owned());
        }
        let used: Vec<_> =
            self.deductions().iter().map(|number| deductions.by_number.get(number)).collect();
        if used.contains(&None) {
            return Some("it has a deduction that `deductions.yaml` no longer lists".to_owned());
        }
        let rubric = |name: &String| report.rubrics.iter().find(|rubric| rubric.name == *name);
        let mut named = (self.scores.keys().chain(self.rubric_comments.keys()))
            .chain(used.into_iter().flatten().flat_map(|deduction| &deduction.rubric));
        if let Some(name) = named.find(|name| rubric(name).is_none()) {
            return Some(format!("it has a mark for `{name}`, which the assignment no longer has"));
        }
        self.scores.iter().find_map(|(name, score)| {
            let most = rubric(name)?.max_score;
            (score.mark > most)
                .then(|| format!("`{name}` has {}, and is now worth only {most}", score.mark))
        })
    }
}
