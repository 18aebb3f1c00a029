//! `cugrade explain`: the page of one rule, or the list of them all.

use anyhow::{Result, bail};

use super::{SUCCESS, print};
use crate::invalid::{Invalid, suggest};
use crate::rules::{self, Rule};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A rule's id, such as `missing-sync` [default: list the rules]
    rule: Option<String>,
}

pub(super) fn main(args: Args) -> Result<u8> {
    let Some(id) = args.rule else {
        let line = |rule: &&Rule| {
            format!("{:20} {:8} {}\n", rule.id, rule.severity.name(), rule.summary())
        };
        print(&rules::ALL.iter().map(line).collect::<String>())?;
        return Ok(SUCCESS);
    };
    let Some(rule) = rules::find(&id) else {
        bail!(Invalid(format!(
            "there is no rule `{id}`; {}",
            suggest(&id, rules::ALL.iter().map(|rule| rule.id))
        )));
    };
    print(&format!("{} ({})\n\n{}", rule.id, rule.severity.name(), indent_code(rule.page)))?;
    Ok(SUCCESS)
}

/// Shows fenced code as indented text, which reads better in a terminal.
fn indent_code(page: &str) -> String {
    let mut in_code = false;
    let convert = |line: &str| {
        in_code ^= line.starts_with("```");
        (!line.starts_with("```")).then(|| format!("{}{line}\n", if in_code { "    " } else { "" }))
    };
    page.lines().filter_map(convert).collect()
}
