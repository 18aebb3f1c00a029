use super::given::{GivenLines, Protected};
use super::{Detector, Finding, Rule, Severity};
use crate::cuda::source::lexing::bare_lines;
use crate::evidence::Location;

pub static RULE: Rule = Rule {
    id: "protected-edit",
    severity: Severity::Error,
    page: include_str!("protected_edit.md"),
    detector: Detector::Starter(detect),
};

fn detect(given: &GivenLines) -> Vec<Finding> {
    given.course.protected.iter().filter_map(|part| describe(given, part)).collect()
}

fn describe(given: &GivenLines, part: &Protected) -> Option<Finding> {
    let starter = &given.course.starter[part.file];
    let file = given.descendants.iter().find(|file| file.ancestor == part.file)?;
    let original = bare_lines(&starter.text);
    let code = |line: u32| original[line as usize - 1].as_str();
    let whole: String = part.lines.clone().map(code).collect();
    let is_whole_file = whole.len() == original.iter().map(String::len).sum::<usize>();
    let mut versions = given.sources.iter().map(|source| bare_lines(&source.text).concat());
    if versions.any(|own| if is_whole_file { own == whole } else { own.contains(&whole) }) {
        return None;
    }

    // The edit starts after the last line up to which the two files agree.
    let own = bare_lines(&given.sources.iter().find(|source| source.name == file.name)?.text);
    let is_in_part = |origin: &Option<u32>| origin.is_some_and(|line| part.lines.contains(&line));
    let start =
        if is_whole_file { 0 } else { file.origins.iter().position(is_in_part).unwrap_or(0) };
    let mut rest = whole.as_str();
    let differs =
        |line: &String| rest.strip_prefix(line.as_str()).map(|later| rest = later).is_none();
    let edited = start + own[start..].iter().position(differs).unwrap_or(0);
    let mut agreed = whole.len() - rest.len();
    let is_reached =
        |&line: &u32| agreed.checked_sub(code(line).len()).map(|left| agreed = left).is_none();
    let wanted = part.lines.clone().find(is_reached).map(|line| {
        let text = starter.text.lines().nth(line as usize - 1).unwrap_or_default().trim();
        format!("here, line {line} of the starter has: {text}")
    });
    let at = Location { file: file.name.to_owned(), line: edited as u32 + 1 };
    let finding = RULE
        .finding(format!("the assignment does not allow changes to {}", part.description))
        .at(&[at], "the first change is here")
        .help(format!(
            "copy that part back from the starter's {}, and make your changes outside it",
            starter.name
        ));
    Some(wanted.into_iter().fold(finding, Finding::note))
}
