use super::{Detector, Finding, Rule, Severity, compiler_warning};
use crate::cuda::source::syntax::Syntax;
use crate::cuda::source::variables::WrittenVariable;
use crate::evidence::{Problem, ProblemKind};

pub static RULE: Rule = Rule {
    id: "uninitialized-variable",
    severity: Severity::Warning,
    page: include_str!("uninitialized_variable.md"),
    detector: Detector::Text(detect),
};

fn detect(syntax: &Syntax) -> Vec<Finding> {
    syntax.variables.iter().filter_map(describe).collect()
}

fn describe(variable: &WrittenVariable) -> Option<Finding> {
    let WrittenVariable { name, element, location, .. } = variable;
    let read = variable.unset_read.as_ref()?;
    let help = match variable.dimensions {
        0 => format!("give it a first value, as in `{element} {name} = 0;`"),
        _ => "end its declaration with `= {0};`, which sets every element to 0".to_owned(),
    };
    let finding = RULE
        .finding(format!("`{name}` is read before it is set"))
        .at(std::slice::from_ref(location), "it starts with whatever was there before")
        .underline(Some(name))
        .also(std::slice::from_ref(read), "its value is used here");
    Some(finding.help(help).causing_wrong_answer())
}

/// The compiler notices some of these too, and says less about them.
pub(super) fn drop_repeats_by_compiler(findings: &mut Vec<Finding>) {
    let own = findings.iter().filter(|finding| finding.is(&RULE));
    let places: Vec<_> = own.flat_map(Finding::places).collect();
    findings.retain(|finding| {
        !finding.is(&compiler_warning::RULE)
            || Problem::of(&finding.message).kind != ProblemKind::UnsetVariable
            || finding.location.as_ref().is_none_or(|at| !places.contains(at))
    });
}
