//! Colours CUDA C++ a line at a time, so that a listing can leave lines out.

use serde::Serialize;

use super::shorten::{MAX_LINE_LENGTH, clip};
use crate::cuda::source::lexing::{Lexeme, lexemes};

/// Text, and the CSS class that colours it, which is empty for plain text.
#[derive(Debug, PartialEq, Serialize)]
pub struct Piece(&'static str, String);

#[derive(Default)]
pub struct Highlighter {
    is_in_comment: bool,
}

impl Highlighter {
    pub fn line(&mut self, line: &str) -> Vec<Piece> {
        let shown = clip(line, MAX_LINE_LENGTH);
        let opening = if std::mem::take(&mut self.is_in_comment) { "/*" } else { "" };
        let text = format!("{opening}{shown}");
        let mut classes = vec![""; text.len()];
        for (lexeme, range) in lexemes(text.as_bytes()) {
            let spelling = &text[range.clone()];
            // The end of a comment may be in the part that was cut.
            self.is_in_comment =
                lexeme == Lexeme::BlockComment && !spelling[2..].ends_with("*/") && shown == line;
            classes[range].fill(match lexeme {
                Lexeme::LineComment | Lexeme::BlockComment => "comment",
                Lexeme::Literal | Lexeme::RawString | Lexeme::Number => "literal",
                Lexeme::Directive => "keyword",
                Lexeme::Launch if !spelling.contains(' ') => "cuda",
                Lexeme::Word => class_of_word(spelling),
                _ => "",
            });
        }
        let mut pieces: Vec<Piece> = Vec::new();
        for (at, letter) in text.char_indices().skip(opening.len()) {
            match pieces.last_mut() {
                Some(last) if last.0 == classes[at] => last.1.push(letter),
                _ => pieces.push(Piece(classes[at], letter.into())),
            }
        }
        pieces
    }
}

fn class_of_word(word: &str) -> &'static str {
    match word {
        "auto" | "bool" | "break" | "case" | "catch" | "char" | "class" | "const" | "constexpr"
        | "continue" | "default" | "delete" | "do" | "double" | "else" | "enum" | "extern"
        | "false" | "float" | "for" | "if" | "inline" | "int" | "long" | "namespace" | "new"
        | "nullptr" | "private" | "public" | "return" | "short" | "signed" | "size_t"
        | "sizeof" | "static" | "struct" | "switch" | "template" | "throw" | "true" | "try"
        | "typedef" | "typename" | "unsigned" | "using" | "void" | "volatile" | "while" => {
            "keyword"
        }
        "threadIdx" | "blockIdx" | "blockDim" | "gridDim" | "warpSize" | "dim3" => "cuda",
        _ if word.starts_with("cuda") || word.starts_with("__") => "cuda",
        _ => "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_runs_over_lines_but_does_not_start_in_a_string() {
        let piece = |class, text: &str| Piece(class, text.to_owned());
        let mut highlighter = Highlighter::default();
        assert_eq!(
            highlighter.line(r#"f("/*"); /* if"#),
            [
                piece("", "f("),
                piece("literal", r#""/*""#),
                piece("", "); "),
                piece("comment", "/* if")
            ]
        );
        assert_eq!(highlighter.line("a */if"), [piece("comment", "a */"), piece("keyword", "if")]);
    }

    proptest::proptest! {
        #[test]
        fn colouring_keeps_every_letter(line in r#"[a-c0-9/*"'\\<#é語 ]{0,40}"#) {
            let pieces = Highlighter::default().line(&line);
            assert_eq!(pieces.into_iter().map(|piece| piece.1).collect::<String>(), line);
        }
    }
}
