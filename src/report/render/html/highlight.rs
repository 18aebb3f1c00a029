//! Colours CUDA C++ a line at a time, so that a listing can leave lines out.

use logos::Logos;
use serde::Serialize;

use super::shorten::{LONGEST_LINE, clip};

/// Text, and the CSS class that colours it, which is empty for plain text.
#[derive(Debug, PartialEq, Serialize)]
pub struct Piece(&'static str, String);

#[derive(Logos)]
enum SourceToken {
    #[token("//")]
    LineComment,
    #[token("/*")]
    BlockComment,
    #[regex(r#""([^"\\]|\\.)*"|'([^'\\]|\\.)'"#)]
    Quoted,
    #[regex(r"[0-9][0-9A-Za-z.]*")]
    Number,
    #[regex(r"#[a-z]+")]
    Directive,
    #[token("<<<")]
    #[token(">>>")]
    Launch,
    #[regex(r"[A-Za-z_][A-Za-z0-9_]*")]
    Word,
}

#[derive(Default)]
pub struct Highlighter {
    is_in_comment: bool,
}

impl Highlighter {
    pub fn line(&mut self, line: &str) -> Vec<Piece> {
        let shown = clip(line, LONGEST_LINE);
        let mut pieces: Vec<Piece> = Vec::new();
        let mut rest = &shown[..];
        while !rest.is_empty() {
            let (class, length) = self.first_piece(rest);
            let (text, after) = rest.split_at(rest.ceil_char_boundary(length));
            match pieces.last_mut() {
                Some(last) if last.0 == class => last.1 += text,
                _ => pieces.push(Piece(class, text.to_owned())),
            }
            rest = after;
        }
        // The end of a comment may be in the part that was cut.
        self.is_in_comment &= shown == line;
        pieces
    }

    fn first_piece(&mut self, text: &str) -> (&'static str, usize) {
        if self.is_in_comment {
            let end = text.find("*/");
            self.is_in_comment = end.is_none();
            return ("comment", end.map_or(text.len(), |end| end + "*/".len()));
        }
        let mut lexer = SourceToken::lexer(text);
        let class = match lexer.next() {
            Some(Ok(SourceToken::LineComment)) => return ("comment", text.len()),
            Some(Ok(SourceToken::BlockComment)) => {
                self.is_in_comment = true;
                "comment"
            }
            Some(Ok(SourceToken::Quoted | SourceToken::Number)) => "literal",
            Some(Ok(SourceToken::Directive)) => "keyword",
            Some(Ok(SourceToken::Launch)) => "cuda",
            Some(Ok(SourceToken::Word)) => class_of_word(lexer.slice()),
            Some(Err(())) | None => return ("", 1),
        };
        (class, lexer.span().end)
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
