//! What the overrides decide about one student. It is stored, so that it can be laid over marks
//! that are given after the grading.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::report::{AdjustmentKind, Points, Report};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StudentOverrides {
    /// By rubric.
    pub scores: BTreeMap<String, f64>,
    /// By rubric.
    pub comments: BTreeMap<String, String>,
    pub comment: Option<String>,
    pub adjust: Option<f64>,
    pub total: Option<f64>,
    /// The percentage to take off, and why.
    pub late: Option<(f64, String)>,
    /// What is said to one member of a group, after what is said to all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_comment: Option<String>,
    /// The whole ruling of each member of the group for whom it is different, by their id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub members: BTreeMap<String, StudentOverrides>,
}

impl StudentOverrides {
    pub fn apply(&self, report: &mut Report) {
        let to_all = self.comment.clone().or(report.comment.take());
        report.comment = super::paragraphs(to_all, self.own_comment.clone());
        for rubric in &mut report.rubrics {
            rubric.comment = self.comments.get(&rubric.name).cloned().or(rubric.comment.take());
            if let Some(&score) = self.scores.get(&rubric.name) {
                rubric.set_by_staff(Points::new(score));
            }
        }
        for remark in &mut report.remarks {
            let is_set = remark.rubric.as_ref().is_some_and(|name| self.scores.contains_key(name));
            remark.points_lost.take_if(|_| is_set || self.total.is_some());
        }
        report.add_up();
        if let Some(score) = self.total {
            let reason = format!("the staff set the score to {}", Points::new(score));
            report.adjustments.clear();
            return report.adjust(
                AdjustmentKind::Total,
                score - report.checked_score.value(),
                reason,
            );
        }
        if let Some(points) = self.adjust {
            report.adjust(AdjustmentKind::Staff, points, "adjusted by the staff".to_owned());
        }
        if let Some((percent, reason)) = &self.late {
            let points = -report.max_score.value() * percent / 100.0;
            report.adjust(AdjustmentKind::Late, points, reason.clone());
        }
    }
}
