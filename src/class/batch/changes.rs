//! Whose score a regrade changed, and why.

use std::collections::HashMap;

use crate::report::Points;
use crate::report::class::{Change, Class, RubricScore, Student};

pub(super) fn since(earlier: &Class, now: &Class) -> Vec<Change> {
    let by_id: HashMap<&str, &Student> =
        earlier.students.iter().map(|student| (student.id.as_str(), student)).collect();
    let change = |after: &Student| {
        let before = by_id.get(after.id.as_str());
        let score = before.and_then(|before| before.score);
        (score != after.score).then(|| Change {
            student: after.id.clone(),
            before: score,
            after: after.score,
            reasons: before
                .map_or(vec!["a new submission".to_owned()], |before| reasons(before, after)),
        })
    };
    now.students.iter().filter_map(change).collect()
}

fn reasons(before: &Student, after: &Student) -> Vec<String> {
    let mut reasons = Vec::new();
    if before.digest != after.digest {
        reasons.push("the files changed".to_owned());
    }
    if before.device != after.device {
        reasons.push(format!("it ran on the {} this time", after.device));
    }
    let named = |student: &'_ Student, name: &str| -> Option<RubricScore> {
        student.rubrics.iter().find(|rubric| rubric.name == name).cloned()
    };
    for new in &after.rubrics {
        let Some(old) = named(before, &new.name) else {
            reasons.push(format!("the rubric `{}` is new", new.name));
            continue;
        };
        let cause = match (old.overridden, new.overridden) {
            _ if old.score == new.score => continue,
            (_, true) if !after.marks_digest.is_empty() => "by the staff".to_owned(),
            (_, true) => "by an override".to_owned(),
            (true, false) => "as its override is gone".to_owned(),
            _ if old.max_score != new.max_score => format!("as it is now worth {}", new.max_score),
            _ => format!("as it is now {}", new.status.name()),
        };
        reasons.push(format!(
            "`{}` went from {} to {}, {cause}",
            new.name,
            Points::or_none(old.score),
            Points::or_none(new.score)
        ));
    }
    let dropped = before.rubrics.iter().filter(|old| named(after, &old.name).is_none());
    reasons.extend(dropped.map(|old| format!("the rubric `{}` is gone", old.name)));
    let added = after.adjustments.iter().filter(|new| !before.adjustments.contains(new));
    reasons.extend(added.map(|new| format!("{} ({:+})", new.reason, new.points.value())));
    let lifted = before
        .adjustments
        .iter()
        .filter(|old| after.adjustments.iter().all(|new| new.kind != old.kind));
    reasons.extend(lifted.map(|old| format!("no longer {}", old.reason)));
    reasons
}
