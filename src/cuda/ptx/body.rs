//! A function's body. Names are resolved here, because inline assembly reuses them in scopes.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;

use super::decode::{Decoder, WrittenOperand};
use super::parser::variable;
use super::tokens::{Cursor, PtxToken};
use super::{
    Control, Function, Operand, Operation, Position, RegisterClass, SpecialRegister, StateSpace,
    Type,
};

const MAX_SCOPE_DEPTH: usize = 256;

#[derive(Default)]
struct Scope<'a> {
    parent: Option<usize>,
    names: HashMap<&'a str, Operand>,
    /// `%r<20>` declares twenty registers, which are numbered as they are met.
    families: HashMap<&'a str, RegisterClass>,
    labels: HashMap<&'a str, LabelTarget<'a>>,
}

enum LabelTarget<'a> {
    /// An index into the function's labels.
    At(usize),
    /// The names that a `.branchtargets` directive lists.
    Table(Vec<&'a str>),
}

struct Body<'a, 'c> {
    cursor: &'c mut Cursor<'a>,
    decoder: &'c mut Decoder<'a>,
    function: Function,
    scopes: Vec<Scope<'a>>,
    scope: usize,
    /// The index and scope of each branch. Its label may be defined after it.
    branches: Vec<(usize, usize)>,
    position: Option<usize>,
    /// The latest position at each file, line and column.
    positions: FxHashMap<[u64; 3], usize>,
    /// The opcode and modifiers of the statement that is being read.
    words: Vec<&'a str>,
}

/// Reads from just after the opening brace.
pub(super) fn parse<'a>(
    cursor: &mut Cursor<'a>,
    decoder: &mut Decoder<'a>,
    function: Function,
) -> Result<Function> {
    let mut body = Body {
        cursor,
        decoder,
        function,
        scopes: vec![Scope::default()],
        scope: 0,
        branches: Vec::new(),
        position: None,
        positions: FxHashMap::default(),
        words: Vec::new(),
    };
    let mut depth = 0;
    loop {
        match body.cursor.next()? {
            PtxToken::Mark('{') => {
                depth += 1;
                ensure!(depth < MAX_SCOPE_DEPTH, "the PTX nests too deeply");
                body.scopes.push(Scope { parent: Some(body.scope), ..Scope::default() });
                body.scope = body.scopes.len() - 1;
            }
            PtxToken::Mark('}') => match body.scopes[body.scope].parent {
                Some(parent) => {
                    body.scope = parent;
                    depth -= 1;
                }
                None => return Ok(body.finish()),
            },
            PtxToken::Mark(';') => {}
            PtxToken::Mark('@') => {
                let guard = body.simple_operand()?;
                let opcode = body.cursor.word()?;
                body.statement(opcode, Some(guard))?;
            }
            PtxToken::Dot(directive) => body.directive(directive)?,
            PtxToken::Word(name) if body.cursor.eat(':') => body.label(name)?,
            PtxToken::Word(opcode) => body.statement(opcode, None)?,
            _ => return body.cursor.unexpected(),
        }
    }
}

impl<'a> Body<'a, '_> {
    fn directive(&mut self, directive: &str) -> Result<()> {
        match (directive, StateSpace::named(directive)) {
            ("loc", _) => return self.location(),
            ("reg", _) => self.registers()?,
            (_, Some(space)) => {
                self.function.variables.extend(variable(self.cursor, space)?);
            }
            _ => {}
        }
        self.cursor.skip_past(';')
    }

    fn registers(&mut self) -> Result<()> {
        let modifiers: Vec<&str> = std::iter::from_fn(|| self.cursor.dot()).collect();
        // A register of another type stays undeclared, so instructions that use it are unsupported.
        let [Some(kind)] = modifiers.iter().map(|name| Type::named(name)).collect::<Vec<_>>()[..]
        else {
            return Ok(());
        };
        loop {
            let name = self.cursor.word()?;
            if self.cursor.eat('<') {
                self.cursor.skip_past('>')?;
                self.scopes[self.scope].families.insert(name, kind.class());
            } else {
                self.new_register(self.scope, name, kind.class());
            }
            if !self.cursor.eat(',') {
                return Ok(());
            }
        }
    }

    fn new_register(&mut self, scope: usize, name: &'a str, class: RegisterClass) -> Operand {
        let register = Operand::Register(self.function.registers.len());
        self.function.registers.push(class);
        self.scopes[scope].names.insert(name, register.clone());
        register
    }

    /// Reads `.loc 1 10 5`, perhaps with `, function_name NAME, inlined_at 1 20 3`.
    fn location(&mut self) -> Result<()> {
        let triple = |cursor: &mut Cursor| {
            anyhow::Ok([cursor.integer()?, cursor.integer()?, cursor.integer()?])
        };
        let here = triple(self.cursor)?;
        let mut caller = None;
        while self.cursor.eat(',') {
            if self.cursor.word()? == "inlined_at" {
                caller = self.positions.get(&triple(self.cursor)?).copied();
            } else {
                self.cursor.next()?;
                self.cursor.offset()?;
            }
        }
        let index = self.function.positions.len();
        self.function.positions.push(Position {
            file: here[0] as u32,
            line: here[1] as u32,
            caller,
        });
        self.positions.insert(here, index);
        // Line 0 marks code that belongs to no line. The previous line is the best guess.
        self.position = if here[1] == 0 { self.position } else { Some(index) };
        Ok(())
    }

    fn label(&mut self, name: &'a str) -> Result<()> {
        let label = if self
            .cursor
            .take(|token| (token == PtxToken::Dot("branchtargets")).then_some(()))
            .is_some()
        {
            let mut targets = vec![self.cursor.word()?];
            while self.cursor.eat(',') {
                targets.push(self.cursor.word()?);
            }
            LabelTarget::Table(targets)
        } else {
            self.function.labels.push(self.function.instructions.len());
            LabelTarget::At(self.function.labels.len() - 1)
        };
        self.scopes[self.scope].labels.insert(name, label);
        Ok(())
    }

    fn statement(&mut self, opcode: &'a str, guard: Option<Operand>) -> Result<()> {
        self.words.clear();
        self.words.push(opcode);
        self.words.extend(std::iter::from_fn(|| self.cursor.dot()));
        let operands = self.separated(';', Self::operand_or_list).ok();
        if operands.is_none() {
            self.cursor.skip_past(';')?;
        }
        let instruction = self.decoder.instruction(&self.words, guard, operands, self.position);
        if let Operation::Control(Control::Branch | Control::BranchTable) = instruction.operation {
            self.branches.push((self.function.instructions.len(), self.scope));
        }
        self.function.instructions.push(instruction);
        Ok(())
    }

    /// Reads items with commas between them, and the mark that closes them.
    fn separated<T>(&mut self, closing: char, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.cursor.eat(closing) {
            if !items.is_empty() {
                self.cursor.expect(',')?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn operand_or_list(&mut self) -> Result<WrittenOperand> {
        if self.cursor.eat('{') {
            return self.separated('}', Self::operand).map(WrittenOperand::List);
        }
        if self.cursor.eat('(') {
            return self.separated(')', Self::operand).map(WrittenOperand::List);
        }
        if self.cursor.eat('[') {
            return self.bracketed();
        }
        let first = self.operand()?;
        Ok(match self.cursor.eat('|') {
            true => WrittenOperand::List(vec![first, self.simple_operand()?]),
            false => WrittenOperand::One(first),
        })
    }

    /// Reads `[base + offset]`, or a texture and its coordinates, `[texture, {x}]`.
    fn bracketed(&mut self) -> Result<WrittenOperand> {
        let base = self.simple_operand()?;
        let offset = self.cursor.offset()?;
        let operand = if self.cursor.eat(',') {
            self.cursor.expect('{')?;
            WrittenOperand::List([vec![base], self.separated('}', Self::operand)?].concat())
        } else {
            WrittenOperand::One(Operand::Address(Box::new(base), offset))
        };
        self.cursor.expect(']')?;
        Ok(operand)
    }

    fn operand(&mut self) -> Result<Operand> {
        let base = self.simple_operand()?;
        Ok(match self.cursor.offset()? {
            0 => base,
            offset => Operand::Address(Box::new(base), offset),
        })
    }

    fn simple_operand(&mut self) -> Result<Operand> {
        if self.cursor.eat('!') {
            let name = self.cursor.word()?;
            let Operand::Register(register) = self.resolve(name) else {
                return self.cursor.unexpected();
            };
            return Ok(Operand::Not(register));
        }
        let negative = self.cursor.eat('-');
        let number = self.cursor.take(|token| match token {
            PtxToken::Integer(value) => {
                Some(Operand::Integer(if negative { value.wrapping_neg() } else { value }))
            }
            PtxToken::Single(bits) => Some(Operand::Single(bits ^ u32::from(negative) << 31)),
            PtxToken::Double(bits) => Some(Operand::Double(bits ^ u64::from(negative) << 63)),
            _ => None,
        });
        if let Some(number) = number {
            return Ok(number);
        }
        let name = self.cursor.word().ok().filter(|_| !negative).context("not an operand")?;
        Ok(match self.cursor.dot() {
            Some(axis) => SpecialRegister::with_axis(name, axis)
                .map_or_else(|| Operand::Symbol(format!("{name}.{axis}")), Operand::Special),
            None if name == "_" => Operand::Discard,
            None => self.resolve(name),
        })
    }

    fn enclosing(&self, scope: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(scope), |&inner| self.scopes[inner].parent)
    }

    fn resolve(&mut self, name: &'a str) -> Operand {
        let family = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let declares = |&scope: &usize| {
            let Scope { names, families, .. } = &self.scopes[scope];
            names.contains_key(name) || (family != name && families.contains_key(family))
        };
        let Some(scope) = self.enclosing(self.scope).find(declares) else {
            // A call's parameters are declared just before it, so the latest declaration counts.
            let variable =
                self.function.variables.iter().rposition(|variable| variable.name == name);
            let special = || SpecialRegister::named(name).map(Operand::Special);
            let known = variable.map(Operand::Variable).or_else(special);
            return known.unwrap_or_else(|| Operand::Symbol(name.to_owned()));
        };
        let known = self.scopes[scope].names.get(name).cloned();
        known.unwrap_or_else(|| self.new_register(scope, name, self.scopes[scope].families[family]))
    }

    fn find_label(&self, scope: usize, name: &str) -> Option<&LabelTarget<'a>> {
        self.enclosing(scope).find_map(|scope| self.scopes[scope].labels.get(name))
    }

    fn targets(&self, scope: usize, name: &str) -> Option<Vec<usize>> {
        let single = |name: &str| {
            if let LabelTarget::At(label) = self.find_label(scope, name)? {
                Some(*label)
            } else {
                None
            }
        };
        match self.find_label(scope, name)? {
            LabelTarget::At(label) => Some(vec![*label]),
            LabelTarget::Table(names) => names.iter().map(|name| single(name)).collect(),
        }
    }

    fn finish(mut self) -> Function {
        for (index, scope) in std::mem::take(&mut self.branches) {
            let name = self.function.instructions[index].sources.last().and_then(Operand::symbol);
            if let Some(labels) = name.and_then(|name| self.targets(scope, name)) {
                let sources = &mut self.function.instructions[index].sources;
                sources.pop();
                sources.extend(labels.into_iter().map(Operand::Label));
            }
        }
        // A final `ret` gives a label at the very end an instruction, and leaves no body empty.
        let last = self.decoder.instruction(&["ret"], None, Some(Vec::new()), self.position);
        self.function.instructions.push(last);
        self.function
    }
}
