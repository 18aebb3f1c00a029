//! A warp's registers. Each is a row of 32 lanes, so that an instruction is a few vector operations.

use crate::cuda::ptx::{RegisterClass, Type};

pub const LANES: usize = 32;

/// A set of lanes, one bit each.
pub type Mask = u32;

pub const ALL_LANES: Mask = u32::MAX;

pub type LaneRow<T> = [T; LANES];

/// The lanes in a set, lowest first.
#[inline(always)]
pub fn lanes(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % LANES);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// The lanes for which `test` holds.
#[inline(always)]
pub fn mask_of(test: impl Fn(usize) -> bool) -> Mask {
    let mut mask = 0;
    for lane in 0..LANES {
        mask |= if test(lane) { 1 << lane } else { 0 };
    }
    mask
}

/// Like `array::from_fn`, but always inlined, so that it takes on its caller's vector instructions.
#[inline(always)]
pub fn row_of<T: Copy + Default>(value: impl Fn(usize) -> T) -> LaneRow<T> {
    let mut row = [T::default(); LANES];
    for (lane, cell) in row.iter_mut().enumerate() {
        *cell = value(lane);
    }
    row
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot {
    pub class: RegisterClass,
    pub index: usize,
}

/// A row on cache lines of its own.
#[derive(Clone, Debug, Hash)]
#[repr(align(64))]
pub struct Aligned<T>(LaneRow<T>);

#[derive(Clone, Debug, Default, Hash)]
pub struct Registers {
    /// The bits above a value of under 32 bits are undefined.
    pub narrow: Vec<Aligned<u32>>,
    pub wide: Vec<Aligned<u64>>,
    pub predicates: Vec<Mask>,
}

impl Registers {
    /// Adds a register that holds `value` in every lane.
    pub fn push(&mut self, class: RegisterClass, value: u64) -> Slot {
        let index = self.count(class);
        match class {
            RegisterClass::Narrow => self.narrow.push(Aligned([value as u32; LANES])),
            RegisterClass::Wide => self.wide.push(Aligned([value; LANES])),
            RegisterClass::Predicate => {
                self.predicates.push(if value == 0 { 0 } else { ALL_LANES })
            }
        }
        Slot { class, index }
    }

    pub fn count(&self, class: RegisterClass) -> usize {
        match class {
            RegisterClass::Narrow => self.narrow.len(),
            RegisterClass::Wide => self.wide.len(),
            RegisterClass::Predicate => self.predicates.len(),
        }
    }

    /// The rows' addresses, for machine code. They are valid until a register is added.
    pub fn addresses(&mut self) -> [usize; 3] {
        let Registers { narrow, wide, predicates } = self;
        [narrow.as_mut_ptr() as usize, wide.as_mut_ptr() as usize, predicates.as_mut_ptr() as usize]
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.narrow[..]) + size_of_val(&self.wide[..])
    }

    #[inline(always)]
    pub fn get(&self, slot: Slot, lane: usize) -> u64 {
        match slot.class {
            RegisterClass::Narrow => self.narrow[slot.index].0[lane].into(),
            RegisterClass::Wide => self.wide[slot.index].0[lane],
            RegisterClass::Predicate => (self.predicates[slot.index] >> lane & 1).into(),
        }
    }

    #[inline(always)]
    pub fn set(&mut self, slot: Slot, lane: usize, value: u64) {
        match slot.class {
            RegisterClass::Narrow => self.narrow[slot.index].0[lane] = value as u32,
            RegisterClass::Wide => self.wide[slot.index].0[lane] = value,
            RegisterClass::Predicate => {
                self.set_predicate(slot.index, (value as Mask & 1) << lane, 1 << lane)
            }
        }
    }

    #[inline(always)]
    pub fn get_row(&self, slot: Slot) -> LaneRow<u64> {
        match slot.class {
            RegisterClass::Narrow => {
                let row = &self.narrow[slot.index].0;
                row_of(|lane| row[lane].into())
            }
            RegisterClass::Wide => self.wide[slot.index].0,
            RegisterClass::Predicate => {
                row_of(|lane| (self.predicates[slot.index] >> lane & 1).into())
            }
        }
    }

    #[inline(always)]
    pub fn set_row(&mut self, slot: Slot, values: LaneRow<u64>, mask: Mask) {
        match slot.class {
            RegisterClass::Narrow => {
                self.write(slot.index, row_of(|lane| values[lane] as u32), mask)
            }
            RegisterClass::Wide => self.write(slot.index, values, mask),
            RegisterClass::Predicate => {
                self.set_predicate(slot.index, mask_of(|lane| values[lane] & 1 != 0), mask)
            }
        }
    }

    /// Gives every lane the same value.
    #[inline(always)]
    pub fn fill(&mut self, slot: Slot, value: u64) {
        match slot.class {
            RegisterClass::Narrow => self.narrow[slot.index].0 = [value as u32; LANES],
            RegisterClass::Wide => self.wide[slot.index].0 = [value; LANES],
            RegisterClass::Predicate => {
                self.predicates[slot.index] = ALL_LANES * (value as Mask & 1)
            }
        }
    }

    #[inline(always)]
    pub fn set_predicate(&mut self, index: usize, values: Mask, mask: Mask) {
        let predicate = &mut self.predicates[index];
        *predicate = *predicate & !mask | values & mask;
    }

    #[inline(always)]
    pub fn read<T: RowValue>(&self, index: usize) -> LaneRow<T> {
        let row = &T::Storage::rows(self)[index].0;
        row_of(|lane| T::from_bits(row[lane]))
    }

    #[inline(always)]
    pub fn write<T: RowValue>(&mut self, index: usize, values: LaneRow<T>, mask: Mask) {
        let row = &mut T::Storage::rows_mut(self)[index].0;
        *row = match mask {
            ALL_LANES => row_of(|lane| values[lane].to_bits()),
            _ => row_of(
                |lane| if mask & 1 << lane != 0 { values[lane].to_bits() } else { row[lane] },
            ),
        };
    }
}

/// What a row stores.
pub trait RowStorage: Copy + Default + 'static {
    fn rows(registers: &Registers) -> &[Aligned<Self>];
    fn rows_mut(registers: &mut Registers) -> &mut [Aligned<Self>];
}

/// A type that instructions compute in.
pub trait RowValue: Copy + Default + PartialOrd + Send + Sync + 'static {
    type Storage: RowStorage;
    const TYPE: Type;
    fn from_bits(bits: Self::Storage) -> Self;
    fn to_bits(self) -> Self::Storage;
}

macro_rules! stored_in {
    ($bits:ty, $field:ident: $($integer:ty = $name:expr),*; $float:ty = $float_name:expr) => {
        impl RowStorage for $bits {
            #[inline(always)]
            fn rows(registers: &Registers) -> &[Aligned<Self>] {
                &registers.$field
            }
            #[inline(always)]
            fn rows_mut(registers: &mut Registers) -> &mut [Aligned<Self>] {
                &mut registers.$field
            }
        }
        $(stored_in!($bits, $integer = $name, |bits| bits as $integer, |value| value as $bits);)*
        stored_in!($bits, $float = $float_name, <$float>::from_bits, <$float>::to_bits);
    };
    ($bits:ty, $value:ty = $name:expr, $from:expr, $to:expr) => {
        impl RowValue for $value {
            type Storage = $bits;
            const TYPE: Type = $name;
            #[inline(always)]
            fn from_bits(bits: $bits) -> Self {
                $from(bits)
            }
            #[inline(always)]
            fn to_bits(self) -> $bits {
                $to(self)
            }
        }
    };
}

stored_in!(u32, narrow: u32 = Type::U32, i32 = Type::Signed(32); f32 = Type::Single);
stored_in!(u64, wide: u64 = Type::U64, i64 = Type::Signed(64); f64 = Type::Double);
