//! Splits C++ that may not compile into lexemes, and tells code from comments and literals.

use std::ops::Range;
use std::sync::LazyLock;

use logos::{Lexer, Logos};
use regex::bytes::Regex;

use crate::evidence::{Location, SourceFile};

#[derive(Clone, Copy, Debug, Logos, PartialEq)]
#[logos(utf8 = false)]
#[logos(skip r"[ \t\r]+|\\\r?\n")]
pub enum Lexeme {
    #[regex(r"//(?-u:\\[ \t]*\n|[^\n])*", allow_greedy = true)]
    LineComment,
    #[token("/*", |lexer| pass(lexer, b"*/"))]
    BlockComment,
    #[regex(r#"(u8|[uUL])?R"[0-9A-Za-z_]*\("#, pass_raw_string)]
    RawString,
    #[regex(r#"(?s-u)"(\\.|[^"\\\n])*"|'(\\.|[^'\\\n])*'"#)]
    Literal,
    /// It ends with its line, so that it cannot hide the rest of the file.
    #[regex(r#"(?s-u)"(\\.|[^"\\\n])*|'(\\.|[^'\\\n])*"#)]
    OpenLiteral,
    /// The quote in `1'000` starts no literal.
    #[regex(r"[0-9]([0-9A-Za-z.]|'[0-9A-Za-z])*")]
    Number,
    #[regex(r"[A-Za-z_$\u{c0}-\u{d7ff}][0-9A-Za-z_$\u{c0}-\u{d7ff}]*")]
    Word,
    /// A `#` with the word after it.
    #[regex(r"#[ \t]*[A-Za-z_][0-9A-Za-z_]*")]
    Directive,
    /// Some editors put spaces between the brackets of a launch.
    #[regex(r"< ?< ?<|> ?> ?>")]
    Launch,
    #[regex(r"<<|>>|\+\+|--|->|::|&&|\|\||[<>=!]=|[-+*/%&|^~!<>=?:;,.(){}\[\]]")]
    Operator,
    #[token("\n")]
    Newline,
}

fn pass(lexer: &mut Lexer<Lexeme>, end: &[u8]) {
    let rest = lexer.remainder();
    let found = rest.windows(end.len()).position(|window| window == end);
    lexer.bump(found.map_or(rest.len(), |at| at + end.len()));
}

fn pass_raw_string(lexer: &mut Lexer<Lexeme>) {
    let delimiter = lexer.slice().rsplit(|byte| b"\"(".contains(byte)).nth(1).unwrap_or_default();
    pass(lexer, &[b")", delimiter, b"\""].concat());
}

/// Leaves out spaces, and what is not C++. In UTF-8, each range holds whole characters.
pub fn lexemes(text: &[u8]) -> impl Iterator<Item = (Lexeme, Range<usize>)> {
    Lexeme::lexer(text).spanned().filter_map(|(lexeme, range)| Some((lexeme.ok()?, range)))
}

/// What one byte of a source file belongs to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Code,
    LineComment,
    /// A string or a character, with its quotes.
    Literal,
    /// A literal whose line ends before its closing quote.
    OpenLiteral,
    /// Code that is switched off, as by `#if 0`.
    Skipped,
    /// A block comment, a raw string, or a literal in code that is switched off.
    Inert,
}

/// One part for each byte of `text`, whose lines must end in `\n` alone.
pub fn parts(text: &[u8]) -> Vec<Part> {
    let mut parts = vec![Part::Code; text.len()];
    for (lexeme, range) in lexemes(text) {
        parts[range].fill(match lexeme {
            Lexeme::LineComment => Part::LineComment,
            Lexeme::BlockComment | Lexeme::RawString => Part::Inert,
            Lexeme::Literal => Part::Literal,
            Lexeme::OpenLiteral => Part::OpenLiteral,
            _ => continue,
        });
    }
    switch_off_skipped_code(text, &mut parts);
    parts
}

/// Knows only the conditions that never hold here: `#if 0`, and tests for Windows.
fn switch_off_skipped_code(text: &[u8], parts: &mut [Part]) {
    static DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| {
        let windows = r"(?:_?WIN(?:32|64)|_MSC_VER)\b";
        let never = format!(r"if\s+0\b|ifdef\s+{windows}|if\s+(?:defined[\s(]*)?{windows}");
        let pattern = format!(r"(?-u)^\s*#\s*(?:(?<never>{never})|(?<word>if|el|endif))");
        Regex::new(&pattern).expect("a valid pattern")
    });
    let mut depth_in_skipped = 0;
    let mut start = 0;
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let line_parts = &mut parts[start..start + line.len()];
        start += line.len();
        if let Some(directive) = DIRECTIVE.captures(line).filter(|_| line_parts[0] != Part::Inert) {
            depth_in_skipped = match directive.name("word").map(|word| word.as_bytes()) {
                None => depth_in_skipped + 1,
                _ if depth_in_skipped == 0 => 0,
                Some(b"if") => depth_in_skipped + 1,
                Some(b"el") if depth_in_skipped > 1 => depth_in_skipped,
                Some(_) => depth_in_skipped - 1,
            };
        } else if depth_in_skipped > 0 {
            for part in line_parts {
                *part = match *part {
                    Part::Code => Part::Skipped,
                    // A line comment matters even in code that is switched off, since it can
                    // swallow the `#endif`.
                    Part::LineComment => Part::LineComment,
                    _ => Part::Inert,
                };
            }
        }
    }
}

/// Each line without its comments and spaces, for comparing two versions of a file.
pub fn bare_lines(text: &str) -> Vec<String> {
    let parts = parts(text.as_bytes());
    let mut lines = vec![String::new()];
    for (index, letter) in text.char_indices() {
        let is_comment = matches!(parts[index], Part::LineComment | Part::Inert);
        if letter == '\n' {
            lines.push(String::new());
        } else if !is_comment && !letter.is_whitespace() {
            lines.last_mut().expect("there is a first line").push(letter);
        }
    }
    lines
}

/// Each line without its `\n`, beside its parts.
pub fn lines<'a>(
    text: &'a [u8],
    parts: &'a [Part],
) -> impl Iterator<Item = (&'a [u8], &'a [Part])> {
    text.split(|&byte| byte == b'\n').scan(0, |start, line| {
        let line_parts = &parts[*start..*start + line.len()];
        *start += line.len() + 1;
        Some((line, line_parts))
    })
}

/// A line that holds more than comments.
pub struct CodeLine<'a> {
    pub location: Location,
    pub text: &'a str,
    /// The text with a space for each byte of a comment or a literal.
    pub code: String,
    /// A literal that lacks its closing quote, or nothing.
    pub open_literal: &'a str,
    pub is_skipped: bool,
}

pub fn code_lines(source: &SourceFile) -> Vec<CodeLine<'_>> {
    let all_parts = parts(source.text.as_bytes());
    let numbered = lines(source.text.as_bytes(), &all_parts).zip(source.text.split('\n')).zip(1..);
    let each = numbered.filter_map(|(((bytes, parts), text), line)| {
        let blank = |(&byte, &part)| match part {
            Part::Code | Part::Skipped => byte,
            _ => b' ',
        };
        let code: Vec<u8> = bytes.iter().zip(parts).map(blank).collect();
        let code = String::from_utf8_lossy(&code).into_owned();
        let opening = parts.iter().position(|&part| part == Part::OpenLiteral);
        let open_literal = opening.and_then(|start| text.get(start..)).unwrap_or_default();
        let is_blank = code.trim_ascii().is_empty() && open_literal.is_empty();
        let location = || Location { file: source.name.clone(), line };
        (!is_blank).then(|| CodeLine {
            location: location(),
            text,
            code,
            open_literal,
            is_skipped: parts.contains(&Part::Skipped),
        })
    });
    each.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> String {
        let source = SourceFile { name: "a.cu".into(), text: text.into() };
        let code: Vec<String> = code_lines(&source)
            .into_iter()
            .filter(|line| !line.is_skipped)
            .map(|line| line.code)
            .collect();
        code.join(" ").split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn comments_and_literals_are_not_code() {
        assert_eq!(words("a \"// \\\" x\" b '\"' c /* x\nx */ d // x \\\nx\ne"), "a b c d e");
        assert_eq!(words("a 1'000 b R\"(x\n\" x)\" c \"x\nd"), "a 1'000 b c d");
    }

    #[test]
    fn code_for_windows_or_for_nobody_is_not_code() {
        let text = "#ifdef _WIN32\nx\n#if A\nx\n#else\nx\n#endif\nx\n#else\na\n#endif\n#if 0\nx\n#endif\nb";
        assert!(!words(text).contains('x') && words(text).contains("#else a #endif"));
        assert!(words(text).ends_with('b'));
    }

    #[test]
    fn no_input_panics_or_hangs() {
        let seed = "#if 0\n\"é\\é\n#endif\n/* é */ 'é' R\"(é)\" // é\\\né";
        crate::util::fuzz::survives(&[seed.as_bytes()], |bytes| {
            !words(&crate::util::files::decode(bytes)).is_empty()
        });
    }
}
