//! Cuts a work into statements, each in a form that renaming and layout do not change.

use std::ops::RangeInclusive;

use super::tokens::Token::{self, Fixed, Name};
use super::tokens::{hash, tokens};
use crate::evidence::SourceFile;

/// No coursework is this long, and the bound keeps one work from taking all the memory.
const MAX_TOKENS_IN_WORK: usize = 1_000_000;
const MAX_TOKENS_IN_STATEMENT: usize = 100;

pub(super) struct Statement {
    pub file: usize,
    pub lines: RangeInclusive<u32>,
    /// Numbers the functions of a work, and the stretches of declarations between them.
    pub function: usize,
    /// The number of tokens.
    pub size: usize,
    /// A hash of the tokens in which all names are the same and their order does not count.
    pub shape: u64,
    /// A hash of the tokens as they were written.
    pub spelling: u64,
    /// For each use of a name, a hash of the name and a hash of the part that it plays.
    pub names: Vec<(u64, u64)>,
}

pub(super) fn statements(files: &[SourceFile]) -> Vec<Statement> {
    // Short files are read first, so that a huge one cannot crowd them out.
    let mut order: Vec<usize> = (0..files.len()).collect();
    order.sort_by_key(|&file| files[file].text.len());
    let mut tokens_left = MAX_TOKENS_IN_WORK;
    let mut cutter = Cutter::default();
    for file in order {
        cutter =
            Cutter { file, function: cutter.function + 1, done: cutter.done, ..Cutter::default() };
        for (token, line) in tokens(&files[file].text).take(tokens_left) {
            cutter.read(token, line);
            tokens_left -= 1;
        }
        cutter.end_statement();
    }
    cutter.done
}

#[derive(Default)]
struct Cutter<'a> {
    done: Vec<Statement>,
    pending: Vec<Token<'a>>,
    lines: [u32; 2],
    file: usize,
    function: usize,
    open_parentheses: usize,
    /// Only those of a function count, not those of a namespace or a class around it.
    open_braces: usize,
    follows_parenthesis: bool,
}

impl<'a> Cutter<'a> {
    fn read(&mut self, token: Token<'a>, line: u32) {
        let is_header =
            matches!(self.pending.first(), Some(Fixed("if" | "for" | "while" | "switch")));
        match token {
            Fixed("(") => self.open_parentheses += 1,
            Fixed(")") => {
                self.open_parentheses = self.open_parentheses.saturating_sub(1);
                if is_header && self.open_parentheses == 0 {
                    self.end_statement();
                }
            }
            Fixed(";") if !is_header => self.end_statement(),
            Fixed("{") => {
                let opens_function = self.open_braces == 0 && self.follows_parenthesis;
                self.function += usize::from(opens_function);
                self.open_braces += usize::from(opens_function || self.open_braces > 0);
                self.end_statement();
            }
            Fixed("}") => {
                self.end_statement();
                self.function += usize::from(self.open_braces == 1);
                self.open_braces = self.open_braces.saturating_sub(1);
            }
            Fixed("::" | "]") => {}
            _ => {
                self.lines = [if self.pending.is_empty() { line } else { self.lines[0] }, line];
                self.pending.push(token);
                if self.pending.len() == MAX_TOKENS_IN_STATEMENT {
                    self.end_statement();
                }
            }
        }
        self.follows_parenthesis = token == Fixed(")");
    }

    fn end_statement(&mut self) {
        self.open_parentheses = 0;
        let tokens = with_plain_updates(&self.pending);
        self.pending.clear();
        // A lone word or a bare declaration says nothing about who wrote it.
        if matches!(tokens[..], [] | [_] | [Fixed("*"), _]) {
            return;
        }
        self.done.push(Statement {
            file: self.file,
            lines: self.lines[0]..=self.lines[1],
            function: self.function,
            size: tokens.len(),
            shape: tokens.iter().map(|&token| hash(shape(token))).fold(0, u64::wrapping_add),
            spelling: hash(&tokens),
            names: uses_of_names(&tokens),
        });
    }
}

fn shape(token: Token) -> Token {
    match token {
        Name(_) => Name(""),
        Fixed(">") => Fixed("<"),
        Fixed(">=") => Fixed("<="),
        fixed => fixed,
    }
}

/// A name's part is the argument, index or side of an assignment that it stands in, so that the
/// operands of an expression can change places.
fn uses_of_names(tokens: &[Token]) -> Vec<(u64, u64)> {
    let clauses = tokens.split_inclusive(|token| matches!(token, Fixed("," | "=" | "[")));
    let mut uses = Vec::new();
    for (place, clause) in clauses.enumerate() {
        for (at, name) in clause.iter().enumerate().filter(|(_, token)| matches!(token, Name(_))) {
            let is_array = clause.get(at + 1) == Some(&Fixed("["));
            uses.push((hash(name), hash((place, is_array))));
        }
    }
    uses
}

/// Writes `i++`, `++i` and `i = i + 1` as `i += 1`, and so on for other operators.
fn with_plain_updates<'a>(tokens: &[Token<'a>]) -> Vec<Token<'a>> {
    let mut plain = Vec::with_capacity(tokens.len());
    let mut rest = tokens;
    while let [token, after @ ..] = rest {
        rest = match rest {
            [name @ Name(_), Fixed(step @ ("++" | "--")), after @ ..]
            | [Fixed(step @ ("++" | "--")), name @ Name(_), after @ ..] => {
                plain.extend([*name, Fixed(&step[..1]), Fixed("="), Fixed("1")]);
                after
            }
            [Fixed("="), ..] if let Some([operator, after @ ..]) = past_target(&plain, after) => {
                plain.extend([*operator, *token]);
                after
            }
            _ => {
                plain.push(*token);
                after
            }
        };
    }
    plain
}

/// What is left of `value` if it begins with the target that ends `before` and goes on with an
/// operator. The target is all of `before`, or its last token in the header of a loop.
fn past_target<'a, 'b>(before: &[Token<'a>], value: &'b [Token<'a>]) -> Option<&'b [Token<'a>]> {
    let last = std::slice::from_ref(before.last()?);
    let rest = value.strip_prefix(before).or(value.strip_prefix(last))?;
    matches!(rest.first()?, Fixed("+" | "-" | "*" | "/" | "<<" | ">>" | "|" | "&" | "^"))
        .then_some(rest)
}
