//! A kernel's `printf`. As with a GPU, the host's C library formats each value.

use std::ffi::{CString, c_char, c_int};
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::WarpContext;

const MAX_STRING_BYTES: u64 = 1 << 16;
const MAX_FIELD_BYTES: usize = 1 << 17;

/// What some blocks have printed.
#[derive(Default)]
pub struct Printed {
    text: Vec<u8>,
    /// The index of each piece's block, and where the piece starts.
    starts: Vec<(u64, usize)>,
}

impl Printed {
    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    pub fn add(&mut self, block: u64, text: &[u8]) {
        if self.starts.last().is_none_or(|&(last, _)| last != block) {
            self.starts.push((block, self.text.len()));
        }
        self.text.extend(text);
    }

    pub fn truncate(&mut self, bytes: usize) {
        self.text.truncate(bytes);
        self.starts.truncate(self.starts.partition_point(|&(_, start)| start < bytes));
    }

    pub fn pieces(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let ends = self.starts.iter().skip(1).map(|&(_, start)| start).chain([self.text.len()]);
        self.starts.iter().zip(ends).map(|(&(block, start), end)| (block, &self.text[start..end]))
    }
}

/// The text at an address, up to its terminator or the end of its memory.
pub(super) fn string(context: &mut WarpContext, lane: usize, address: u64) -> Vec<u8> {
    let bytes =
        (0..MAX_STRING_BYTES).map_while(|offset| context.peek(lane, address.wrapping_add(offset)));
    bytes.map(|[byte]| byte).take_while(|&byte| byte != 0).collect()
}

/// The text that one lane prints, and how many arguments it used.
pub(super) fn format(
    context: &mut WarpContext,
    lane: usize,
    format: u64,
    arguments: u64,
) -> (Vec<u8>, u64) {
    static FIELD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"%([-+ #0]*)(\*|[0-9]{0,4})(\.\*|\.[0-9]{0,4}|)(hh|h|ll|l|z|j|t|)([%diouxXceEfFgGaAsp])")
            .expect("a valid pattern")
    });
    let format = string(context, lane, format);
    let mut reader = Arguments { context, lane, next: arguments, count: 0 };
    let text = FIELD.replace_all(&format, |field: &regex::bytes::Captures| {
        let [flags, width, precision, length, conversion] =
            field.extract().1.map(|part| str::from_utf8(part).unwrap_or_default());
        let mut starred = |part: &str| match part.strip_suffix('*') {
            None => part.to_owned(),
            Some(dot) => match reader.next::<4>() as i32 {
                ..0 if !dot.is_empty() => String::new(),
                value => format!("{dot}{}", value.clamp(-9999, 9999)),
            },
        };
        let start = format!("%{flags}{}{}", starred(width), starred(precision));
        let is_float = "eEfFgGaA".contains(conversion);
        let is_narrow = length.is_empty() || length.starts_with('h');
        let (length, value) = match conversion {
            "%" => return b"%".to_vec(),
            "s" => {
                let text = match reader.next::<8>() {
                    0 => b"(null)".to_vec(),
                    address => string(reader.context, lane, address),
                };
                ("", FormatArgument::Text(CString::new(text).unwrap_or_default()))
            }
            "p" => ("", FormatArgument::Long(reader.next::<8>())),
            "c" => ("", FormatArgument::Int(reader.next::<4>() as c_int)),
            _ if is_float => ("", FormatArgument::Double(f64::from_bits(reader.next::<8>()))),
            _ if is_narrow => (length, FormatArgument::Int(reader.next::<4>() as c_int)),
            _ => ("ll", FormatArgument::Long(reader.next::<8>())),
        };
        c_format(start + length + conversion, value)
    });
    (text.into_owned(), reader.count)
}

/// The packed arguments, each aligned to its size.
struct Arguments<'a, 'c> {
    context: &'a mut WarpContext<'c>,
    lane: usize,
    next: u64,
    count: u64,
}

impl Arguments<'_, '_> {
    fn next<const N: usize>(&mut self) -> u64 {
        let address = self.next.checked_next_multiple_of(N as u64).unwrap_or(0);
        (self.next, self.count) = (address.wrapping_add(N as u64), self.count + 1);
        // A format that asks for more than it was given prints rubbish on a GPU, but does not fail.
        let (stop, shadow) = (self.context.effects.stop.take(), self.context.shadow.take());
        let bytes = self.context.peek::<N>(self.lane, address).unwrap_or([0; N]);
        (self.context.effects.stop, self.context.shadow) = (stop, shadow);
        bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
    }
}

enum FormatArgument {
    Int(c_int),
    Long(u64),
    Double(f64),
    Text(CString),
}

fn c_format(field: String, value: FormatArgument) -> Vec<u8> {
    let field = CString::new(field).expect("the pattern matches no NUL");
    let mut text: Vec<u8> = vec![0; 64];
    loop {
        let (buffer, room, field) =
            (text.as_mut_ptr().cast::<c_char>(), text.len(), field.as_ptr());
        // SAFETY: the field is one conversion that we built for this kind of value, with no `*` or
        // `%n`, and snprintf writes at most `room` bytes.
        let length = unsafe {
            match &value {
                FormatArgument::Int(value) => libc::snprintf(buffer, room, field, *value),
                FormatArgument::Long(value) => libc::snprintf(buffer, room, field, *value),
                FormatArgument::Double(value) => libc::snprintf(buffer, room, field, *value),
                FormatArgument::Text(value) => libc::snprintf(buffer, room, field, value.as_ptr()),
            }
        };
        let length = usize::try_from(length).unwrap_or(0).min(MAX_FIELD_BYTES);
        if length < room {
            text.truncate(length);
            return text;
        }
        text.resize(length + 1, 0);
    }
}
