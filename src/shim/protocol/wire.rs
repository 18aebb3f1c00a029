//! How values are laid out on the socket. `cpp/wire.h` is the shim's half.
//!
//! Fields follow each other with no padding, in the machine's byte order. A string or a list
//! starts with its length as a `u32`, and an optional value with a `bool`.

/// No honest list is longer. An item can take more memory than it takes on the socket.
const MAX_ITEMS: usize = 1 << 16;
/// A mangled name from Thrust has a few thousand bytes.
const MAX_TEXT_BYTES: usize = 1 << 20;

/// The description of a type, from which its C++ twin is generated.
#[derive(Clone, Debug)]
pub enum WireType {
    U32,
    U64,
    I32,
    F32,
    Bool,
    Text,
    Bytes,
    Optional(Box<WireType>),
    Array(Box<WireType>, usize),
    List(Box<WireType>),
    Enumeration { name: &'static str, variants: &'static [&'static str] },
    Record { name: &'static str, fields: Vec<(&'static str, WireType)> },
}

/// A type that can cross the socket.
pub trait Wire: Sized {
    fn wire_type() -> WireType;

    fn encode(&self, output: &mut Vec<u8>);

    fn encoded(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.encode(&mut bytes);
        bytes
    }

    /// Takes a value from the front of `input`, or gives `None` if no valid one is there.
    fn decode(input: &mut &[u8]) -> Option<Self>;
}

macro_rules! numbers {
    ($($number:ty => $described:ident),*) => {$(
        impl Wire for $number {
            fn wire_type() -> WireType {
                WireType::$described
            }

            fn encode(&self, output: &mut Vec<u8>) {
                output.extend(self.to_ne_bytes());
            }

            fn decode(input: &mut &[u8]) -> Option<Self> {
                let (bytes, rest) = input.split_first_chunk()?;
                *input = rest;
                Some(Self::from_ne_bytes(*bytes))
            }
        }
    )*};
}

numbers!(u32 => U32, u64 => U64, i32 => I32, f32 => F32);

impl Wire for () {
    fn wire_type() -> WireType {
        WireType::Record { name: "Nothing", fields: Vec::new() }
    }

    fn encode(&self, _: &mut Vec<u8>) {}

    fn decode(_: &mut &[u8]) -> Option<()> {
        Some(())
    }
}

impl Wire for bool {
    fn wire_type() -> WireType {
        WireType::Bool
    }

    fn encode(&self, output: &mut Vec<u8>) {
        output.push(u8::from(*self));
    }

    fn decode(input: &mut &[u8]) -> Option<bool> {
        bool::try_from(*input.split_off_first()?).ok()
    }
}

fn encode_bytes(bytes: &[u8], output: &mut Vec<u8>) {
    (bytes.len() as u32).encode(output);
    output.extend(bytes);
}

fn decode_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::decode(input)? as usize;
    input.split_off(..length)
}

impl Wire for Vec<u8> {
    fn wire_type() -> WireType {
        WireType::Bytes
    }

    fn encode(&self, output: &mut Vec<u8>) {
        encode_bytes(self, output);
    }

    fn decode(input: &mut &[u8]) -> Option<Vec<u8>> {
        decode_bytes(input).map(<[u8]>::to_vec)
    }
}

impl Wire for String {
    fn wire_type() -> WireType {
        WireType::Text
    }

    fn encode(&self, output: &mut Vec<u8>) {
        encode_bytes(self.as_bytes(), output);
    }

    fn decode(input: &mut &[u8]) -> Option<String> {
        let bytes = decode_bytes(input).filter(|bytes| bytes.len() <= MAX_TEXT_BYTES)?;
        Some(String::from_utf8_lossy(bytes).into_owned())
    }
}

impl<T: Wire> Wire for Option<T> {
    fn wire_type() -> WireType {
        WireType::Optional(Box::new(T::wire_type()))
    }

    fn encode(&self, output: &mut Vec<u8>) {
        self.is_some().encode(output);
        self.iter().for_each(|value| value.encode(output));
    }

    fn decode(input: &mut &[u8]) -> Option<Option<T>> {
        if bool::decode(input)? { T::decode(input).map(Some) } else { Some(None) }
    }
}

impl<T: Wire + Copy + Default, const N: usize> Wire for [T; N] {
    fn wire_type() -> WireType {
        WireType::Array(Box::new(T::wire_type()), N)
    }

    fn encode(&self, output: &mut Vec<u8>) {
        self.iter().for_each(|item| item.encode(output));
    }

    fn decode(input: &mut &[u8]) -> Option<[T; N]> {
        let mut items = [T::default(); N];
        for item in &mut items {
            *item = T::decode(input)?;
        }
        Some(items)
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn wire_type() -> WireType {
        WireType::List(Box::new(T::wire_type()))
    }

    fn encode(&self, output: &mut Vec<u8>) {
        (self.len() as u32).encode(output);
        self.iter().for_each(|item| item.encode(output));
    }

    fn decode(input: &mut &[u8]) -> Option<Vec<T>> {
        let count = u32::decode(input).filter(|&count| count as usize <= MAX_ITEMS)?;
        (0..count).map(|_| T::decode(input)).collect()
    }
}
