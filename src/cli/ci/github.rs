//! A GitHub Actions workflow that checks each push.

use std::path::Path;

use anyhow::{Result, bail};

use super::installer::Installer;
use super::{Options, fill, is_repository, require_absent};
use crate::assignment::handout::INSTALLER;
use crate::util::files;
use crate::util::invalid::Invalid;

const WORKFLOW: &str = include_str!("workflow.yml");
const COURSE_CHECKOUT: &str = r#"
      - name: Fetch the assignment
        uses: actions/checkout@v6
        with:
          repository: "@REPOSITORY@"
          ref: "@REF@"
          path: course
          # A private repository needs this secret. Students who can push can read it.
          token: ${{ secrets.CUGRADE_ASSIGNMENT_TOKEN || github.token }}
          persist-credentials: false
"#;

pub(super) fn write(options: &Options, repository: &Path) -> Result<String> {
    let folder = repository.join(".github");
    let path = folder.join("workflows/cugrade.yml");
    require_absent(&path)?;
    require_absent(&folder.join(INSTALLER))?;
    let mut assignment = options.assignment.clone().unwrap_or_default();
    if assignment.is_absolute() || assignment.starts_with("..") {
        bail!(Invalid(format!(
            "the workflow could not see {}; give the path from the root of the repository that \
             holds it, and name that in `--assignment-repo` if it is not the student's",
            assignment.display()
        )));
    }
    let mut checkout = String::new();
    if let Some(course) = &options.assignment_repo {
        let (name, reference) = course.split_once('@').unwrap_or((course, ""));
        if !is_repository(name) {
            bail!(Invalid(format!(
                "`{course}` is not a repository; write it as in `my-course/labs@main`"
            )));
        }
        checkout = fill(COURSE_CHECKOUT, &[("REPOSITORY", name), ("REF", reference)], quote);
        assignment = Path::new("../course").join(assignment);
    }
    let installer = Installer::for_runner(options)?;
    installer.write(&folder)?;
    let workflow = WORKFLOW.replace("      # @COURSE@\n", &checkout);
    files::write(&path, fill(&workflow, &[("ASSIGNMENT", &assignment.to_string_lossy())], quote))?;
    let wait = "Each repository's first check builds cugrade, which takes some minutes.\n";
    Ok(format!(
        "Wrote {} and {}. Commit both, and GitHub checks each push.\n{}",
        path.display(),
        folder.join(INSTALLER).display(),
        if installer.builds.is_empty() { wait } else { "" }
    ))
}

/// YAML reads a JSON string.
fn quote(value: &str) -> String {
    serde_json::Value::from(value).to_string()
}
