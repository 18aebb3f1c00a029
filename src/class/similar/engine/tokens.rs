//! Reads CUDA C++ as tokens, without what is easy to change and leaves a program the same.

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;

use crate::cuda::source::lexing::{Lexeme, lexemes};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Token<'a> {
    /// A word that the author chose, and that a copier can change.
    Name(&'a str),
    /// A word of the language or of CUDA, a number or an operator.
    Fixed(&'a str),
}

/// The starts of the directives whose lines say nothing of who wrote a program.
const IGNORED_DIRECTIVES: [&str; 6] = ["include", "pragma", "if", "el", "endif", "undef"];

/// Each token with its line. The end of a `#define` reads as a semicolon.
pub(super) fn tokens(text: &str) -> impl Iterator<Item = (Token<'_>, u32)> {
    let (mut line, mut counted) = (1u32, 0);
    let (mut is_in_define, mut is_ignored, mut previous) = (false, false, "");
    lexemes(text.as_bytes()).filter_map(move |(lexeme, span)| {
        let spelling = text.get(span.clone())?.trim_start_matches(['#', ' ', '\t']);
        is_ignored &= lexeme != Lexeme::Newline;
        let token = match lexeme {
            _ if is_ignored => return None,
            Lexeme::Newline if std::mem::take(&mut is_in_define) => Token::Fixed(";"),
            Lexeme::Newline | Lexeme::LineComment | Lexeme::BlockComment => return None,
            Lexeme::Directive => {
                is_ignored = IGNORED_DIRECTIVES.iter().any(|start| spelling.starts_with(start));
                is_in_define |= spelling == "define";
                word(spelling).filter(|_| !is_ignored && spelling != "define")?
            }
            Lexeme::Literal | Lexeme::OpenLiteral | Lexeme::RawString => Token::Fixed("\""),
            Lexeme::Launch => Token::Fixed("<<<"),
            Lexeme::Number => Token::Fixed(without_suffix(spelling)),
            Lexeme::Operator => Token::Fixed(spelling),
            Lexeme::Word if previous == "." && matches!(spelling, "x" | "y" | "z") => {
                Token::Fixed(spelling)
            }
            Lexeme::Word => word(spelling)?,
        };
        let newlines = text[counted..span.start].bytes().filter(|&byte| byte == b'\n').count();
        (line, counted, previous) = (line.saturating_add(newlines as u32), span.start, spelling);
        Some((token, line))
    })
}

fn without_suffix(number: &str) -> &str {
    number
        .trim_end_matches(['u', 'U', 'l', 'L', 'f', 'F'])
        .trim_end_matches(".0")
        .trim_end_matches('.')
}

/// These are narrow, so that few names of a student's own begin with one.
const CUDA_PREFIXES: &[&str] = &[
    "__global__",
    "__device__",
    "__shared__",
    "__constant__",
    "__sync",
    "__shfl",
    "atomic",
    "cudaMalloc",
    "cudaMem",
    "cudaFree",
    "cudaDeviceS",
];

/// Qualifiers and built-in types are dropped, since most can be swapped for another.
fn word(spelling: &str) -> Option<Token<'_>> {
    match spelling {
        "const" | "constexpr" | "static" | "inline" | "volatile" | "register" | "__restrict__"
        | "__restrict" | "__inline__" | "__forceinline__" | "auto" | "void" | "bool" | "char"
        | "short" | "int" | "long" | "signed" | "unsigned" | "float" | "double" | "uint"
        | "size_t" | "int32_t" | "uint32_t" | "int64_t" | "uint64_t" | "std" | "else" | "do" => {
            None
        }
        "NULL" | "nullptr" | "false" => Some(Token::Fixed("0")),
        "true" => Some(Token::Fixed("1")),
        "if" | "for" | "while" | "switch" | "case" | "break" | "continue" | "return" | "sizeof"
        | "new" | "delete" | "struct" | "class" | "template" | "threadIdx" | "blockIdx"
        | "blockDim" | "gridDim" | "dim3" | "malloc" | "free" | "printf" | "min" | "max" => {
            Some(Token::Fixed(spelling))
        }
        _ if CUDA_PREFIXES.iter().any(|prefix| spelling.starts_with(prefix)) => {
            Some(Token::Fixed(spelling))
        }
        _ => Some(Token::Name(spelling)),
    }
}

/// The last steps scatter the bits, so that hashes can be added up.
pub(super) fn hash(value: impl Hash) -> u64 {
    let bits = FxBuildHasher.hash_one(value);
    (bits ^ bits >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
