//! Whose score a regrade changed, and why.

use std::collections::HashMap;

use crate::report::Points;
use crate::report::class::{Change, Class, RubricScore, Student};
use crate::report::group::Grade;

pub(super) fn since(earlier: &Class, now: &Class) -> Vec<Change> {
    let by_id: HashMap<&str, Grade> =
        earlier.grades().into_iter().map(|grade| (grade.id(), grade)).collect();
    let change = |after: Grade| {
        // A group whose members were not known had one grade, under the id of its submission.
        let Student { id, people, group, .. } = after.submission;
        let was_credited = after.member.is_some_and(|member| people.contains(&member.person))
            || group.as_ref().is_some_and(|group| group.is_named_by(people));
        let as_group = by_id.get(id.as_str()).filter(|it| was_credited && it.member.is_none());
        let before = as_group.or(by_id.get(after.id()));
        let score = before.and_then(|before| before.score());
        let reasons = || match before {
            _ if after.is_withheld() => vec!["the staff must say which work counts".to_owned()],
            None if after.id() == id => vec!["a new submission".to_owned()],
            Some(before) if before.submission.id == *id && !before.is_withheld() => {
                reasons(before.result(), after.result())
            }
            _ => vec![format!("the hand-in {id} counts for them")],
        };
        (score != after.score()).then(|| Change {
            student: after.id().to_owned(),
            before: score,
            after: after.score(),
            reasons: reasons(),
        })
    };
    now.grades().into_iter().filter_map(change).collect()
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
