//! Finds a comment's line again after the file has changed.

use serde::{Deserialize, Serialize};

use crate::evidence::{Location, SourceFile};

/// How many lines on each side are kept. `lines.js` keeps as many.
const MAX_NEIGHBOURS: usize = 6;
/// How far from the line its old neighbours still count, if lines were put between them.
const MAX_DRIFT: usize = 20;

/// A line, with the code by which it is found again if it moves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Anchor {
    pub file: String,
    pub line: u32,
    pub code: String,
    /// The lines around it, nearest first. They tell one `}` from another.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    above: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    below: Vec<String>,
}

impl Anchor {
    pub(super) fn has_neighbours(&self) -> bool {
        !(self.above.is_empty() && self.below.is_empty())
    }

    /// The line with this code whose neighbours are most like the old ones. It gives nothing
    /// where it would have to guess.
    pub fn find(&self, sources: &[SourceFile]) -> Option<Location> {
        let mut candidates = Vec::new();
        for source in sources {
            let lines = trimmed_lines(source);
            for index in (0..lines.len()).filter(|&index| lines[index] == self.code) {
                let [above, below] = sides(&lines, index, MAX_DRIFT);
                // The end of the file is a neighbour too.
                let is_still_last =
                    self.has_neighbours() && self.below.is_empty() && below.is_empty();
                let adjacent = unbroken(&self.above, &above)
                    + unbroken(&self.below, &below)
                    + usize::from(is_still_last);
                let near = present(&self.above, &above) + present(&self.below, &below);
                let at = Location { file: source.name.clone(), line: index as u32 + 1 };
                candidates.push((adjacent, near, at));
            }
        }
        let is_distinctive = candidates.len() == 1 && self.code.contains(char::is_alphanumeric);
        let (adjacent, _, at) = candidates.into_iter().min_by_key(|(adjacent, near, at)| {
            (std::cmp::Reverse(adjacent + near), at.file != self.file, at.line.abs_diff(self.line))
        })?;
        let is_in_place = at.file == self.file && at.line == self.line;
        let is_recognised = if self.has_neighbours() { adjacent > 0 } else { is_in_place };
        (is_distinctive || is_recognised).then_some(at)
    }

    /// Takes down its neighbours from the files that it was made on.
    pub(super) fn learn_neighbours(&mut self, sources: &[SourceFile]) {
        let Some(at) = self.find(sources) else { return };
        let Some(source) = sources.iter().find(|source| source.name == at.file) else { return };
        [self.above, self.below] =
            sides(&trimmed_lines(source), at.line as usize - 1, MAX_NEIGHBOURS)
                .map(|side| side.into_iter().map(String::from).collect());
    }
}

fn trimmed_lines(source: &SourceFile) -> Vec<&str> {
    source.text.lines().map(str::trim).collect()
}

/// The lines above and below one, nearest first.
fn sides<'a>(lines: &[&'a str], index: usize, count: usize) -> [Vec<&'a str>; 2] {
    [
        lines[..index].iter().rev().take(count).copied().collect(),
        lines[index + 1..].iter().take(count).copied().collect(),
    ]
}

fn unbroken(old: &[String], new: &[&str]) -> usize {
    old.iter().zip(new).take_while(|(old, new)| old == *new).count()
}

fn present(old: &[String], new: &[&str]) -> usize {
    old.iter().filter(|old| new.contains(&old.as_str())).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOOPS: &str = "void f() {\nfor (a) {\nx();\n}\nfor (b) {\ny();\n}\nz();\n}\n";

    fn file(text: &str) -> [SourceFile; 1] {
        [SourceFile { name: "a.cu".into(), text: text.into() }]
    }

    fn brace(line: u32) -> Anchor {
        Anchor { file: "a.cu".into(), line, code: "}".into(), above: vec![], below: vec![] }
    }

    #[test]
    fn a_brace_is_followed_wherever_lines_are_added() {
        for line in [4, 7, 9] {
            let mut anchor = brace(line);
            anchor.learn_neighbours(&file(LOOPS));
            for place in 0..=9 {
                let mut lines: Vec<&str> = LOOPS.lines().collect();
                lines.splice(place..place, ["if (c) {", "w();", "}", "v();"].repeat(2));
                let wanted = if place < line as usize { line + 8 } else { line };
                assert_eq!(anchor.find(&file(&lines.join("\n"))).unwrap().line, wanted, "{place}");
            }
        }
    }

    #[test]
    fn no_other_brace_stands_in_for_one_that_is_gone_or_unknown() {
        let mut anchor = brace(4);
        assert_eq!(anchor.find(&file(LOOPS)).unwrap().line, 4);
        assert_eq!(anchor.find(&file(&format!("\n{LOOPS}"))), None);
        anchor.learn_neighbours(&file(LOOPS));
        assert_eq!(anchor.find(&file("void f() {\nw();\nz();\n}\n")), None);
    }
}
