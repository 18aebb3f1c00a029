//! A small change that the staff make to a copy of a student's file.

use similar::{Algorithm, DiffTag};

use crate::report::staff::Hunk;
use crate::util::invalid::Invalid;

/// More than this would be the staff's work, and no longer the student's.
const MAX_LINES: usize = 50;

pub fn between(old: &str, new: &str) -> Result<Vec<Hunk>, Invalid> {
    let [old, new] = [old, new].map(|text| text.lines().map(String::from).collect::<Vec<_>>());
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(2);
    let changes =
        similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));
    let hunks: Vec<Hunk> = (changes.iter().filter(|change| change.tag() != DiffTag::Equal))
        .map(|change| Hunk {
            line: change.old_range().start + 1,
            old: old[change.old_range()].to_vec(),
            new: new[change.new_range()].to_vec(),
        })
        .collect();
    match hunks.iter().map(|hunk| hunk.old.len().max(hunk.new.len())).sum() {
        0 => Err(Invalid("the patch changes nothing; edit the code first".to_owned())),
        1..=MAX_LINES => Ok(hunks),
        lines => {
            Err(Invalid(format!("this changes {lines} lines, and a patch may change {MAX_LINES}")))
        }
    }
}

/// Gives nothing unless the text has each hunk's old lines where the hunk says.
pub fn apply(text: &str, hunks: &[Hunk]) -> Option<String> {
    let mut lines: Vec<&str> = text.lines().collect();
    for hunk in hunks.iter().rev() {
        let start = hunk.line.checked_sub(1)?;
        let place = start..start.checked_add(hunk.old.len())?;
        (lines.get(place.clone())? == hunk.old).then_some(())?;
        lines.splice(place, hunk.new.iter().map(String::as_str));
    }
    Some(lines.join("\n") + "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn a_patch_makes_the_text_that_it_was_taken_from(old in "([abc]?\n){1,12}", new in "([abc]?\n){1,12}") {
            proptest::prop_assume!(old != new);
            assert_eq!(apply(&old, &between(&old, &new).unwrap()), Some(new));
        }
    }

    #[test]
    fn a_patch_fits_no_other_text_and_stays_small() {
        assert_eq!(apply("a\nx\n", &between("a\nb\n", "a\nc\n").unwrap()), None);
        assert!(between("a\n", &"b\n".repeat(51)).unwrap_err().0.contains("51 lines"));
        assert!(between("a", "a\n").unwrap_err().0.contains("nothing"));
    }
}
