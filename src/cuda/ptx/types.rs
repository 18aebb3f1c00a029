//! PTX's data types and state spaces.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateSpace {
    Global,
    Const,
    Shared,
    Local,
    Param,
}

impl StateSpace {
    pub fn named(name: &str) -> Option<StateSpace> {
        Some(match name {
            "global" => StateSpace::Global,
            "const" => StateSpace::Const,
            "shared" | "shared::cta" => StateSpace::Shared,
            "local" => StateSpace::Local,
            "param" | "param::entry" | "param::func" => StateSpace::Param,
            _ => return None,
        })
    }
}

/// How a register is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RegisterClass {
    Predicate,
    /// It holds up to 32 bits.
    Narrow,
    Wide,
}

impl RegisterClass {
    /// The type that holds a register's bits.
    pub fn word(self) -> Type {
        match self {
            RegisterClass::Predicate => Type::Predicate,
            RegisterClass::Narrow => Type::U32,
            RegisterClass::Wide => Type::U64,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Predicate,
    /// The `.u` and `.b` types, with their width in bits.
    Unsigned(u32),
    Signed(u32),
    Half,
    HalfPair,
    BFloat,
    BFloatPair,
    Single,
    Double,
}

impl Type {
    pub const U32: Type = Type::Unsigned(32);
    pub const U64: Type = Type::Unsigned(64);

    pub fn named(name: &str) -> Option<Type> {
        Some(match name {
            "pred" => Type::Predicate,
            "f16" => Type::Half,
            "f16x2" => Type::HalfPair,
            "bf16" => Type::BFloat,
            "bf16x2" => Type::BFloatPair,
            "f32" => Type::Single,
            "f64" => Type::Double,
            _ => {
                let (kind, width) = name.split_at_checked(1)?;
                let width = width.parse().ok().filter(|width| [8, 16, 32, 64].contains(width))?;
                match kind {
                    "u" | "b" => Type::Unsigned(width),
                    "s" => Type::Signed(width),
                    _ => return None,
                }
            }
        })
    }

    pub fn bits(self) -> u32 {
        match self {
            Type::Predicate => 1,
            Type::Unsigned(width) | Type::Signed(width) => width,
            Type::Half | Type::BFloat => 16,
            Type::HalfPair | Type::BFloatPair | Type::Single => 32,
            Type::Double => 64,
        }
    }

    pub fn class(self) -> RegisterClass {
        match self.bits() {
            1 => RegisterClass::Predicate,
            64 => RegisterClass::Wide,
            _ => RegisterClass::Narrow,
        }
    }

    pub fn is_float(self) -> bool {
        !matches!(self, Type::Predicate | Type::Unsigned(_) | Type::Signed(_))
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Type::Signed(_))
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Type::Unsigned(_) | Type::Signed(_))
    }

    /// Whether it packs two 16-bit floats into one word.
    pub fn is_pair(self) -> bool {
        matches!(self, Type::HalfPair | Type::BFloatPair)
    }

    /// The integer type of another width with the same signedness.
    pub fn resized(self, bits: u32) -> Type {
        if self.is_signed() { Type::Signed(bits) } else { Type::Unsigned(bits) }
    }

    /// Extends a register's low bits to 64, with the sign if this type has one.
    pub fn extend(self, word: u64) -> u64 {
        let unused = 64 - self.bits();
        match self {
            Type::Signed(_) => ((word << unused) as i64 >> unused) as u64,
            _ => word << unused >> unused,
        }
    }

    /// Reads a register as an integer of this type.
    pub fn integer(self, word: u64) -> i128 {
        match self {
            Type::Signed(_) => (self.extend(word) as i64).into(),
            _ => self.extend(word).into(),
        }
    }

    /// The nearest integer that this type can hold.
    pub fn saturate(self, value: i128) -> u64 {
        match self {
            Type::Signed(width) => value.clamp(-(1 << (width - 1)), (1 << (width - 1)) - 1) as u64,
            _ => value.clamp(0, (1 << self.bits()) - 1) as u64,
        }
    }
}
