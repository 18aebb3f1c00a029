//! Values that an assignment may write in more than one way.

use std::borrow::Cow;
use std::fmt;
use std::path::{Path, PathBuf};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::{Case, existing_file};
use crate::evidence::Content;
use crate::util::files;

/// Text written in place, read from a file, made at random, or printed by the solution.
#[derive(Clone, Debug, Default)]
pub struct Text {
    pub contents: Content,
    pub is_from_solution: bool,
    /// The file to read. `load` moves its text into `contents`.
    file: Option<PathBuf>,
}

/// Exactly one of these.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Reference {
    file: Option<PathBuf>,
    from: Option<Origin>,
    random: Option<Random>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Origin {
    Solution,
}

/// Numbers from `min` to `max`, one to a line. A seed gives the same ones in every release.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Random {
    seed: u64,
    count: u32,
    min: f64,
    max: f64,
    #[serde(default)]
    decimals: u8,
}

impl Random {
    const MAX_NUMBERS: u32 = 10_000_000;

    fn generate(&self) -> Option<String> {
        let scale = 10_f64.powi(self.decimals.into());
        let (low, high) = ((self.min * scale).ceil(), (self.max * scale).floor());
        (self.count <= Random::MAX_NUMBERS && (0.0..1e15).contains(&(high - low))).then_some(())?;
        // A hash's output is fixed by its specification, while a random generator's may change.
        let mut stream = blake3::Hasher::new().update(&self.seed.to_le_bytes()).finalize_xof();
        let line = |_| {
            let mut word = [0; 8];
            stream.fill(&mut word);
            let steps = u64::from_le_bytes(word) % ((high - low) as u64 + 1);
            format!("{:.*}\n", self.decimals.into(), (low + steps as f64) / scale)
        };
        Some((0..self.count).map(line).collect())
    }
}

impl JsonSchema for Text {
    fn schema_name() -> Cow<'static, str> {
        "Text".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [{ "type": "string" }, generator.subschema_for::<Reference>()] })
    }
}

/// Describes what [`one_or_many`] reads.
pub struct OneOrMany;

impl JsonSchema for OneOrMany {
    fn schema_name() -> Cow<'static, str> {
        "OneOrMany".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "array"], "items": { "type": "string" } })
    }
}

impl From<&str> for Text {
    fn from(contents: &str) -> Text {
        Text { contents: contents.into(), ..Text::default() }
    }
}

impl Text {
    /// Whether this case's sweep changes which file it is.
    pub fn depends_on(&self, case: &Case) -> bool {
        self.file.as_ref().is_some_and(|name| case.fill_in_path(name) != *name)
    }

    /// Reads its file, whose path may hold the values of this case's sweep.
    pub fn load(&mut self, folder: &Path, case: &Case) -> Result<(), String> {
        if let Some(name) = self.file.take() {
            let bytes = files::read(&existing_file(folder, &case.fill_in_path(&name))?);
            let bytes = bytes.map_err(|error| format!("{error:#}"))?;
            let text = Content::from(files::decode(&bytes));
            // Changing the line ends of an image would change its pixels.
            let is_text = files::is_text(&bytes) && !text.is_binary();
            self.contents = if is_text { text } else { bytes.into() };
        }
        Ok(())
    }

    /// Puts in the values of this case's sweep.
    pub fn fill_in(&mut self, case: &Case) {
        if let Content::Text(text) = &mut self.contents {
            *text = case.fill_in(text);
        }
    }
}

// Numbers are refused, not converted: YAML has already turned `0.000000` into `0.0`.
impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Text, D::Error> {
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
                match Reference::deserialize(MapAccessDeserializer::new(map))? {
                    Reference { file: file @ Some(_), from: None, random: None } => {
                        Ok(Text { file, ..Text::default() })
                    }
                    Reference { file: None, from: Some(Origin::Solution), random: None } => {
                        Ok(Text { is_from_solution: true, ..Text::default() })
                    }
                    Reference { file: None, from: None, random: Some(random) } => {
                        match random.generate() {
                            Some(contents) => Ok(contents.as_str().into()),
                            None => Err(de::Error::custom(
                                "`min` must not be above `max`, nor `count` above 10,000,000",
                            )),
                        }
                    }
                    _ => Err(de::Error::custom("give exactly one of `file`, `from` and `random`")),
                }
            }
        }
        deserializer.deserialize_any(TextVisitor)
    }
}

/// Reads one string, or a list of them.
pub fn one_or_many<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<String>, D::Error> {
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
