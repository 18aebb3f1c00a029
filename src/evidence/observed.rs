//! A result that cugrade may have failed to get, and the reasons why.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Something that cugrade observed, or the reason why it could not.
pub type Observed<T> = Result<T, Unobserved>;

/// Why cugrade has no result. None of these is the student's fault, so none costs points.
/// Each holds the sentence that the report shows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unobserved {
    /// The program uses something that this device or toolkit does not have.
    Unsupported(String),
    /// The program needs more work than cugrade allows itself for one run.
    OverBudget(String),
    /// The assignment's solution, checker or build settings are wrong, and its author must fix them.
    BrokenAssignment(String),
    /// This attempt failed, for example on a full disk or a busy GPU. Another one may succeed.
    Failed(String),
}

impl Unobserved {
    /// Whether the same inputs would give the same outcome on this machine, however often we tried.
    pub fn is_permanent(&self) -> bool {
        match self {
            Unobserved::Unsupported(_)
            | Unobserved::OverBudget(_)
            | Unobserved::BrokenAssignment(_) => true,
            Unobserved::Failed(_) => false,
        }
    }

    /// The stored name of its kind, and its message.
    fn parts(&self) -> (&'static str, &str) {
        match self {
            Unobserved::Unsupported(message) => ("unsupported", message),
            Unobserved::OverBudget(message) => ("over-budget", message),
            Unobserved::BrokenAssignment(message) => ("broken-assignment", message),
            Unobserved::Failed(message) => ("failed", message),
        }
    }

    pub fn from_stored(stored: &str) -> Option<Unobserved> {
        stored.split_once(": ").and_then(|(kind, message)| Unobserved::from_parts(kind, message))
    }

    fn from_parts(kind: &str, message: &str) -> Option<Unobserved> {
        let variant = match kind {
            "unsupported" => Unobserved::Unsupported,
            "over-budget" => Unobserved::OverBudget,
            "broken-assignment" => Unobserved::BrokenAssignment,
            "failed" => Unobserved::Failed,
            _ => return None,
        };
        Some(variant(message.to_owned()))
    }
}

impl fmt::Display for Unobserved {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.parts().1)
    }
}

impl std::error::Error for Unobserved {}

/// An error keeps its kind if it began as an [`Unobserved`]. Any other is a failed attempt.
impl From<anyhow::Error> for Unobserved {
    fn from(error: anyhow::Error) -> Unobserved {
        let message = format!("{error:#}");
        let cause = error.downcast_ref::<Unobserved>();
        cause
            .and_then(|cause| Unobserved::from_parts(cause.parts().0, &message))
            .unwrap_or(Unobserved::Failed(message))
    }
}

/// The manual promises one string, with the kind at its start.
impl Serialize for Unobserved {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (kind, message) = self.parts();
        serializer.serialize_str(&format!("{kind}: {message}"))
    }
}

impl<'de> Deserialize<'de> for Unobserved {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Unobserved, D::Error> {
        let stored = String::deserialize(deserializer)?;
        Unobserved::from_stored(&stored).ok_or_else(|| de::Error::custom("a reason has no kind"))
    }
}

#[cfg(test)]
mod tests {
    use anyhow::{Context, anyhow};

    use super::*;

    #[test]
    fn every_kind_is_stored_as_a_string_and_comes_back() {
        let variants = [
            Unobserved::Unsupported,
            Unobserved::OverBudget,
            Unobserved::BrokenAssignment,
            Unobserved::Failed,
        ];
        for variant in variants {
            let reason = variant("unsupported: a message that starts like a kind".to_owned());
            let stored = serde_json::to_value(&reason).unwrap();
            assert!(stored.is_string());
            assert_eq!(serde_json::from_value::<Unobserved>(stored).unwrap(), reason);
        }
    }

    #[test]
    fn context_on_an_error_keeps_its_kind() {
        let error = Err::<(), _>(Unobserved::OverBudget("too long".into())).context("in case 1");
        let reason = Unobserved::from(error.unwrap_err());
        assert_eq!(reason, Unobserved::OverBudget("in case 1: too long".into()));
        assert!(reason.is_permanent());
        assert!(!Unobserved::from(anyhow!("the disk is full")).is_permanent());
    }
}
