//! The error for input that the user must correct, which exits with 2.

const MAX_CHOICES: usize = 50;

/// The user asked for something impossible, or gave a file that is not valid.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// A sentence that names the valid word nearest to `word`, or all of them if none is near.
pub fn suggest<'a>(word: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let valid: Vec<&str> = valid.into_iter().collect();
    let likeness = |name: &str| strsim::jaro_winkler(&word.to_lowercase(), &name.to_lowercase());
    match valid.iter().max_by(|left, right| likeness(left).total_cmp(&likeness(right))) {
        Some(nearest) if likeness(nearest) > 0.75 => format!("did you mean `{nearest}`?"),
        Some(_) if valid.len() > MAX_CHOICES => "check the spelling".to_owned(),
        Some(_) => format!("the choices are `{}`", valid.join("`, `")),
        None => "remove it".to_owned(),
    }
}
