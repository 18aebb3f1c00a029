//! The templates and scripts, and the pages that need little more than those.

use std::sync::LazyLock;

use anyhow::Result;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, Value};
use serde::Serialize;

use super::server::Reply;
use super::{ReviewState, listed};
use crate::class::batch::OutputFolder;
use crate::class::similar::Lead;
use crate::intake::DocumentKind;
use crate::report::class::{Class, Student};
use crate::report::render::{Format, html};
use crate::util::invalid::Invalid;

pub(super) const MAX_PAIRS: usize = 100;

const TEMPLATES: [(&str, &str); 7] = [
    ("review_parts.html", include_str!("templates/parts.html")),
    ("review_class.html", include_str!("templates/class.html")),
    ("review_student.html", include_str!("templates/student.html")),
    ("review_source.html", include_str!("templates/source.html")),
    ("review_marks.html", include_str!("templates/marks.html")),
    ("review_similar.html", include_str!("templates/similar.html")),
    ("review_pair.html", include_str!("templates/pair.html")),
];
const SCRIPTS: [(&str, &str); 9] = [
    ("table.js", html::TABLE_SCRIPT),
    ("page.js", include_str!("assets/page.js")),
    ("morph.js", include_str!("assets/morph.js")),
    ("state.js", include_str!("assets/state.js")),
    ("forms.js", include_str!("assets/forms.js")),
    ("saving.js", include_str!("assets/saving.js")),
    ("lines.js", include_str!("assets/lines.js")),
    ("marking.js", include_str!("assets/marking.js")),
    ("pair.js", include_str!("assets/pair.js")),
];

static ENVIRONMENT: LazyLock<Environment> = LazyLock::new(|| {
    let mut environment = html::ENVIRONMENT.clone();
    // Marks leave out their empty fields, so that their files are easy to read.
    environment.set_undefined_behavior(UndefinedBehavior::Lenient);
    let style = include_str!("assets/review.css");
    environment.add_global("review_css", Value::from_safe_string(style.to_owned()));
    environment.add_filter("json", exact_json);
    for (name, source) in TEMPLATES {
        environment.add_template(name, source).expect("a valid template");
    }
    environment
});

/// A page replaces control characters in its text, so JSON that must come back unchanged is ASCII.
fn exact_json(value: &Value) -> String {
    let json = serde_json::to_string(value).unwrap_or_default();
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ ..0x7f) => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    json.encode_utf16().map(escape).collect()
}

pub(super) fn fill(template: &str, page: impl Serialize) -> Result<Reply> {
    Ok(Reply::page(ENVIRONMENT.get_template(template)?.render(Serde(page))?))
}

pub(super) fn script(name: &str) -> Result<Reply> {
    let found = SCRIPTS.iter().find(|(known, _)| *known == name);
    let (_, text) = found.ok_or_else(|| Invalid("there is no such page".to_owned()))?;
    Ok(Reply { media_type: "text/javascript; charset=utf-8", body: text.as_bytes().to_vec() })
}

/// How far the marking has come. Every page that can change marks shows it.
#[derive(Serialize)]
pub(super) struct Progress {
    left: usize,
    total: usize,
    /// What only grading again can apply.
    unapplied: Option<String>,
    /// The command that grades again, if the server can run it.
    command: Option<String>,
}

impl ReviewState {
    pub(super) fn progress(&self, class: &Class) -> Progress {
        let grading = self.bases.grading();
        Progress {
            left: class.left_to_mark(),
            total: class.students.len(),
            unapplied: OutputFolder::unapplied_change(&self.out, class),
            command: (self.can_grade_again(&grading))
                .then(|| format!("cugrade {}", grading.arguments.join(" "))),
        }
    }

    pub(super) fn class_page(&self) -> Result<Reply> {
        #[derive(Serialize)]
        struct Page<'a> {
            #[serde(flatten)]
            class: html::ClassPage<'a>,
            progress: Progress,
        }
        let class = self.class()?;
        fill(
            "review_class.html",
            Page { class: html::ClassPage::new(&class), progress: self.progress(&class) },
        )
    }

    /// This is decided when it is asked for, so that it passes over what another marker has done.
    pub(super) fn next_unmarked_page(&self, after: &str) -> Result<Reply> {
        let class = self.class()?;
        let (before, later) = class
            .students
            .split_at(class.students.partition_point(|student| *student.id <= *after));
        match later.iter().chain(before).find(|student| student.is_unmarked()) {
            Some(Student { id, .. }) => self.student_page(id, None),
            None => self.class_page(),
        }
    }

    pub(super) fn report_page(&self, id: &str) -> Result<Reply> {
        let basis = self.bases.basis(&listed(&self.class()?, id)?.id)?;
        let report = basis.finish(&self.marks.sheet(id)?, &self.marks.deductions()?);
        Ok(Reply::page(Format::Html.render(&report)))
    }

    /// Only a picture gets a type of its own, so that no student's file is ever run as a page.
    pub(super) fn write_up(&self, id: &str, name: &str) -> Result<Reply> {
        let basis = self.bases.basis(&listed(&self.class()?, id)?.id)?;
        let found = basis.received.write_ups.iter().find(|write_up| write_up.name == name);
        let write_up = found.ok_or_else(|| Invalid(format!("{id} handed in no `{name}`")))?;
        // A browser tells the kinds of picture apart by their contents.
        let media_type = if write_up.kind == DocumentKind::Image {
            "image/png"
        } else {
            "application/octet-stream"
        };
        Ok(Reply { media_type, body: self.bases.copy(id, write_up)? })
    }

    pub(super) fn similar_page(&self) -> Result<Reply> {
        #[derive(Serialize)]
        struct Page<'a> {
            assignment: &'a str,
            compared: usize,
            /// Each pair comes with the students' names.
            pairs: Vec<(&'a Lead<'a>, [Option<&'a str>; 2])>,
        }
        let class = self.class()?;
        let leads = self.leads(&class)?;
        let closest = leads.closest(MAX_PAIRS);
        let name = |id| listed(&class, id).ok()?.name.as_deref();
        let pairs = closest.iter().map(|lead| (lead, lead.students.map(name))).collect();
        fill(
            "review_similar.html",
            Page { assignment: &class.assignment, compared: leads.compared(), pairs },
        )
    }
}
