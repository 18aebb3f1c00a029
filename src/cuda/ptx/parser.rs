//! The top level of a PTX module: variables, function headers and file names.

use anyhow::{Context, Result, ensure};

use super::decode::Decoder;
use super::tokens::{Cursor, PtxToken};
use super::{Function, InitialPointer, Module, StateSpace, Type, Variable, body};

/// This is more than any card has, and small enough that sums of sizes cannot overflow.
const MAX_VARIABLE_BYTES: u64 = 1 << 40;

pub fn parse(text: &str) -> Result<Module> {
    let mut cursor = Cursor::new(text);
    let mut module = Module::default();
    let mut decoder = Decoder::default();
    let mut is_extern = false;
    while cursor.peek().is_some() {
        // This also skips the arguments of the directives that we ignore.
        let PtxToken::Dot(directive) = cursor.next()? else { continue };
        match (directive, StateSpace::named(directive)) {
            ("entry" | "func", _) => {
                module.functions.push(function(&mut cursor, &mut decoder, directive == "entry")?)
            }
            ("file", _) => {
                if let (number, PtxToken::Text(path)) = (cursor.integer()?, cursor.next()?) {
                    module.files.insert(number as u32, path.into());
                }
            }
            ("section", _) => cursor.skip_past('}')?,
            (_, Some(space)) => {
                module.variables.extend(
                    variable(&mut cursor, space)?.map(|found| Variable { is_extern, ..found }),
                );
                cursor.skip_past(';')?;
            }
            _ => {}
        }
        is_extern = directive == "extern";
    }
    Ok(module)
}

fn function<'a>(
    cursor: &mut Cursor<'a>,
    decoder: &mut Decoder<'a>,
    is_kernel: bool,
) -> Result<Function> {
    let mut function = Function { is_kernel, ..Function::default() };
    function.variables = parameters(cursor)?;
    function.result = function.variables.first().map(|_| 0);
    function.name = cursor.word()?.to_owned();
    let first = function.variables.len();
    function.variables.extend(parameters(cursor)?);
    function.parameters = first..function.variables.len();
    loop {
        match cursor.next()? {
            PtxToken::Mark(';') => return Ok(function),
            PtxToken::Mark('{') => return body::parse(cursor, decoder, function),
            PtxToken::Dot("pragma") => cursor.skip_past(';')?,
            PtxToken::Dot("maxntid" | "reqntid") => {
                let mut threads = cursor.integer()?;
                while cursor.eat(',') {
                    threads = threads.saturating_mul(cursor.integer()?);
                }
                function.max_threads = Some(threads);
            }
            _ => {}
        }
    }
}

fn parameters(cursor: &mut Cursor) -> Result<Vec<Variable>> {
    let mut found = Vec::new();
    if cursor.eat('(') {
        while !cursor.eat(')') {
            ensure!(cursor.dot() == Some("param"), "a function takes parameters in registers");
            found.push(
                variable(cursor, StateSpace::Param)?.context("a parameter has an unknown type")?,
            );
            cursor.eat(',');
        }
    }
    Ok(found)
}

/// Reads a declaration after its state space. Returns `None` for an opaque type, such as a texture.
pub(super) fn variable(cursor: &mut Cursor, space: StateSpace) -> Result<Option<Variable>> {
    let mut element = None;
    let mut count = 1_u64;
    let mut align = None;
    let mut is_managed = false;
    let mut is_pointer = false;
    while let Some(modifier) = cursor.dot() {
        match modifier {
            // After `.ptr`, the alignment is that of what the parameter points at.
            "align" => align = Some(cursor.integer()?).filter(|_| !is_pointer),
            "ptr" => is_pointer = true,
            "v2" => count = 2,
            "v4" => count = 4,
            "attribute" => {
                cursor.expect('(')?;
                is_managed = cursor.dot() == Some("managed");
                cursor.skip_past(')')?;
            }
            _ => element = element.or(Type::named(modifier)),
        }
    }
    let name = cursor.word()?.to_owned();
    let Some(element) = element else { return Ok(None) };
    let width = u64::from(element.bits().div_ceil(8));
    let align = align.unwrap_or(width * count);
    while cursor.eat('[') {
        count = if cursor.peek() == Some(PtxToken::Mark(']')) {
            0
        } else {
            count.saturating_mul(cursor.integer()?)
        };
        cursor.expect(']')?;
    }
    let bytes = width.saturating_mul(count);
    ensure!(
        bytes <= MAX_VARIABLE_BYTES && (1..=1 << 16).contains(&align),
        "`{name}` has an impossible size"
    );
    let mut variable = Variable {
        name,
        space,
        align,
        bytes,
        is_extern: false,
        is_managed,
        initial: Vec::new(),
        pointers: Vec::new(),
    };
    if cursor.eat('=') {
        initializer(cursor, &mut variable, element)?;
        variable.bytes = variable.bytes.max(variable.initial.len() as u64);
    }
    Ok(Some(variable))
}

fn initializer(cursor: &mut Cursor, variable: &mut Variable, element: Type) -> Result<()> {
    let width = element.bits().div_ceil(8) as usize;
    loop {
        let mut pointer = |cursor: &mut Cursor, part| {
            let mut symbol = cursor.word()?;
            if symbol == "generic" && cursor.eat('(') {
                symbol = cursor.word()?;
                cursor.expect(')')?;
            }
            variable.pointers.push(InitialPointer {
                offset: variable.initial.len(),
                symbol: symbol.to_owned(),
                addend: cursor.offset()?,
                part,
            });
            anyhow::Ok(0)
        };
        let value = match cursor.peek() {
            Some(PtxToken::Mark(';')) => return Ok(()),
            Some(PtxToken::Mark('{' | '}' | ',')) => {
                cursor.next()?;
                continue;
            }
            Some(PtxToken::Word(_)) => pointer(cursor, 0..width)?,
            Some(PtxToken::Single(bits)) => cursor.next().map(|_| bits.into())?,
            Some(PtxToken::Double(bits)) if width == 4 => {
                cursor.next().map(|_| (f64::from_bits(bits) as f32).to_bits().into())?
            }
            Some(PtxToken::Double(bits)) => cursor.next().map(|_| bits)?,
            _ => match (cursor.integer()?, cursor.eat('(')) {
                (value, false) => value,
                // `0xFF00(name)` is the second byte of an address.
                (mask, true) => {
                    let byte = (mask.trailing_zeros() as usize / 8).min(7);
                    pointer(cursor, byte..byte + 1)?;
                    cursor.expect(')').map(|()| 0)?
                }
            },
        };
        variable.initial.extend(&value.to_le_bytes()[..width]);
    }
}
