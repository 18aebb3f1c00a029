//! A rubric's verdict on one case or build, and how several add up to its score.

use crate::assignment::Rubric;
use crate::report::{Points, RubricResult, RubricStatus};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Verdict {
    pub status: RubricStatus,
    /// Empty when a finding already gives the reason.
    reason: String,
    /// How much of its part of the points it earns.
    share: f64,
}

/// `Err` leaves a check early with its verdict.
pub(super) type Judgement = Result<Verdict, Verdict>;

impl Verdict {
    pub const PASSED: Verdict =
        Verdict { status: RubricStatus::Passed, reason: String::new(), share: 1.0 };
    pub const FAILED: Verdict =
        Verdict { status: RubricStatus::Failed, reason: String::new(), share: 0.0 };

    pub fn failed(reason: impl Into<String>) -> Verdict {
        Verdict { status: RubricStatus::Failed, reason: reason.into(), share: 0.0 }
    }

    pub fn partly(share: f64, reason: String) -> Verdict {
        Verdict {
            status: if share < 1.0 { RubricStatus::Failed } else { RubricStatus::Passed },
            reason,
            share,
        }
    }

    /// By design, it awaits a GPU or a person.
    pub fn deferred(reason: impl Into<String>) -> Verdict {
        Verdict { status: RubricStatus::Deferred, reason: reason.into(), share: 0.0 }
    }

    /// Without a reason that could give away a hidden case. A program can word even a failure of ours.
    pub fn discreet(self) -> Verdict {
        match self.status {
            RubricStatus::Passed => Verdict::PASSED,
            RubricStatus::Failed | RubricStatus::Skipped => {
                Verdict { reason: "a hidden case did not pass".to_owned(), ..self }
            }
            RubricStatus::NotChecked => Verdict::not_checked(
                "a hidden case could not be checked; staff can see why with `check --show-hidden`",
            ),
            RubricStatus::Deferred => self,
        }
    }

    /// An earlier step failed, through the student's fault.
    pub fn skipped(reason: impl Into<String>) -> Verdict {
        Verdict { status: RubricStatus::Skipped, reason: reason.into(), share: 0.0 }
    }

    /// We could not tell, through no fault of the student's.
    pub fn not_checked(reason: impl Into<String>) -> Verdict {
        Verdict { status: RubricStatus::NotChecked, reason: reason.into(), share: 0.0 }
    }
}

/// Splits the rubric's points evenly over its verdicts.
pub(super) fn score(rubric: &Rubric, verdicts: &[Verdict]) -> RubricResult {
    use RubricStatus::{Deferred, Failed, NotChecked, Passed, Skipped};
    let count = |status| verdicts.iter().filter(|verdict| verdict.status == status).count();
    let (passed, total) = (count(Passed), verdicts.len());
    let status = match [NotChecked, Deferred].into_iter().find(|&status| count(status) > 0) {
        Some(unknown) => unknown,
        None if passed == total => Passed,
        None if count(Skipped) == total => Skipped,
        None => Failed,
    };
    let is_known = !matches!(status, NotChecked | Deferred);

    let mut reasons: Vec<String> = Vec::new();
    if status == Failed && passed > 0 {
        reasons.push(format!("{passed} of {total} passed"));
    }
    for verdict in verdicts.iter().filter(|verdict| is_known || verdict.status == status) {
        if !verdict.reason.is_empty() && !reasons.contains(&verdict.reason) {
            reasons.push(verdict.reason.clone());
        }
    }
    RubricResult {
        name: rubric.id.clone(),
        description: rubric.description.clone(),
        status,
        score: is_known.then(|| {
            Points::new(
                rubric.points * verdicts.iter().map(|verdict| verdict.share).sum::<f64>()
                    / total as f64,
            )
        }),
        max_score: Points::new(rubric.points),
        message: (!reasons.is_empty()).then(|| reasons.join("; ")),
        hint: rubric.hint.clone().filter(|_| status == Failed),
        overridden: false,
        comment: None,
    }
}
