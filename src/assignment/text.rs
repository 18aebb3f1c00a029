//! Values that an assignment may write in more than one way.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::case::stays_inside;
use crate::files;

/// Text written in place, or `{ file: NAME }` until the assignment is opened.
#[derive(Clone, Debug, Default)]
pub struct Text {
    pub contents: String,
    file: Option<PathBuf>,
}

impl From<&str> for Text {
    fn from(contents: &str) -> Text {
        Text { contents: contents.to_owned(), file: None }
    }
}

impl Text {
    pub(super) fn load(&mut self, folder: &Path) -> Result<(), String> {
        if let Some(name) = self.file.take() {
            let bytes = files::read(&existing_file(folder, &name)?);
            self.contents = files::decode(&bytes.map_err(|error| format!("{error:#}"))?);
        }
        Ok(())
    }
}

pub(super) fn existing_file(folder: &Path, name: &Path) -> Result<PathBuf, String> {
    let path = folder.join(name);
    if !stays_inside(name) {
        Err(format!("`{}` must be a path inside the assignment's folder", name.display()))
    } else if !path.is_file() {
        Err(format!("there is no file {}", path.display()))
    } else {
        Ok(path)
    }
}

// Numbers are refused, not converted: YAML has already turned `0.000000` into `0.0`.
impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Text, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Reference {
            file: PathBuf,
        }
        struct TextVisitor;
        impl<'de> Visitor<'de> for TextVisitor {
            type Value = Text;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("text in quotes, or `{ file: NAME }`")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Text, E> {
                Ok(text.into())
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Text, A::Error> {
                let reference = Reference::deserialize(MapAccessDeserializer::new(map))?;
                Ok(Text { contents: String::new(), file: Some(reference.file) })
            }
        }
        deserializer.deserialize_any(TextVisitor)
    }
}

/// Reads one string, or a list of them.
pub(super) fn one_or_many<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<String>, D::Error> {
    struct ListVisitor;
    impl<'de> Visitor<'de> for ListVisitor {
        type Value = Vec<String>;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("text in quotes, or a list of texts")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<String>, E> {
            Ok(vec![text.to_owned()])
        }

        fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Vec<String>, A::Error> {
            Vec::deserialize(SeqAccessDeserializer::new(items))
        }
    }
    source.deserialize_any(ListVisitor)
}
