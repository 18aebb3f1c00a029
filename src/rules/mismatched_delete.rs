use super::{Detector, Finding, Rule, Severity};
use crate::cuda::source::syntax::{Syntax, WrittenCall};

pub static RULE: Rule = Rule {
    id: "mismatched-delete",
    severity: Severity::Warning,
    page: include_str!("mismatched_delete.md"),
    detector: Detector::Text(detect),
};

/// Each way to allocate on the host, with the way to release it.
const PAIRS: [(&str, &str); 4] =
    [("new[]", "delete[]"), ("new", "delete"), ("malloc", "free"), ("calloc", "free")];

fn detect(syntax: &Syntax) -> Vec<Finding> {
    let releases =
        syntax.calls.iter().filter(|call| PAIRS.iter().any(|(_, release)| call.name == *release));
    releases.filter_map(|release| describe(syntax, release)).collect()
}

fn describe(syntax: &Syntax, release: &WrittenCall) -> Option<Finding> {
    let variable = release.variable(0)?;
    // The last assignment before it, in the same function.
    let made = syntax.calls.iter().rfind(|call| {
        call.assigned_to.as_deref() == Some(variable)
            && (&call.location.file, &call.function) == (&release.location.file, &release.function)
            && call.location <= release.location
    })?;
    let (_, right) =
        PAIRS.iter().find(|(allocate, right)| made.name == *allocate && release.name != *right)?;
    let spelling = if *right == "free" {
        format!("free({variable});")
    } else {
        format!("{right} {variable};")
    };
    let finding = RULE.finding(format!(
        "`{variable}` comes from `{}`, so `{}` must not release it",
        made.name, release.name
    ));
    Some(
        finding
            .at(std::slice::from_ref(&release.location), "released here")
            .also(std::slice::from_ref(&made.location), "allocated here")
            .help(format!("write `{spelling}`")),
    )
}
