//! The arithmetic of a texture unit. NVIDIA documents only that a weight has 8 bits. The rest was
//! measured on an H100, and `fixtures/conformance/texture_modes.cu` holds the device to it.

use crate::cuda::numbers;
use crate::cuda::ptx::Type;
use crate::shim::protocol::{AddressMode, ChannelKind, TextureView};

/// Weights are fixed-point numbers in which this stands for 1.
const WHOLE: u32 = 256;
/// A normalised coordinate is rounded down to a multiple of one over this.
const NORMALISED_STEPS: f64 = (1 << 21) as f64;
/// Floats that are blended keep this many more bits than the largest of them has.
const GUARD_BITS: i32 = 4;

/// The two texels on either side of a coordinate, with the weight of the second. A texel is absent
/// if it is in the border.
#[derive(Clone, Copy, Default)]
pub struct Between {
    pub texels: [Option<u32>; 2],
    pub weight: u32,
}

impl Between {
    pub fn at(texel: Option<u32>) -> Between {
        Between { texels: [texel; 2], weight: 0 }
    }
}

/// The weights of the eight corners, with x as the lowest bit of a corner's number. They are whole
/// numbers that add up to [`WHOLE`].
pub fn weights([x, y, z]: [u32; 3]) -> [u32; 8] {
    let share = |weight: u32, of: u32| (weight * of + WHOLE / 2) / WHOLE;
    let plane = |total: u32| {
        let right = share(x, total);
        let (first, last) = (share(WHOLE - y, total - right), share(y, right));
        [first, right - last, total - right - first, last]
    };
    let planes = [plane(WHOLE - z), plane(z)];
    std::array::from_fn(|corner| planes[corner / 4][corner % 4])
}

impl TextureView {
    /// The program could have written anything there.
    pub fn is_well_formed(&self) -> bool {
        [8, 16, 32].contains(&self.channel_bits)
            && [1, 2, 4].contains(&self.channels)
            && !self.sides.contains(&0)
    }

    pub fn texel_bytes(&self) -> u64 {
        u64::from(self.channels * self.channel_bits / 8)
    }

    pub fn address(&self, byte: u64, y: u32, z: u32) -> u64 {
        let row = u64::from(z) * u64::from(self.sides[1]) + u64::from(y);
        self.start.wrapping_add(row.wrapping_mul(self.pitch)).wrapping_add(byte)
    }

    pub fn channel_type(&self) -> Type {
        match (self.kind, self.channel_bits) {
            (ChannelKind::Signed, bits) => Type::Signed(bits),
            (ChannelKind::Float, 16) => Type::Half,
            (ChannelKind::Float, 32) => Type::Single,
            (_, bits) => Type::Unsigned(bits),
        }
    }

    /// The integer that reads as 1.
    fn full_scale(&self) -> f64 {
        self.channel_type().saturate(i128::MAX) as f64
    }

    pub fn border_bits(&self) -> [u64; 4] {
        std::array::from_fn(|channel| {
            numbers::bits(self.channel_type(), self.border_value(channel))
        })
    }

    fn border_value(&self, channel: usize) -> f64 {
        let bits = self.border[channel];
        match self.kind {
            ChannelKind::Float => f32::from_bits(bits).into(),
            _ if self.reads_normalised => {
                let scaled = (f64::from(f32::from_bits(bits)) * self.full_scale()).round();
                numbers::value(self.channel_type(), self.channel_type().saturate(scaled as i128))
            }
            _ => numbers::value(self.channel_type(), bits.into()),
        }
    }

    #[inline(always)]
    pub fn locate(&self, axis: usize, coordinate: f32) -> Between {
        const FAR: f64 = (1_u64 << 40) as f64;
        let (side, mode) = (i64::from(self.sides[axis]), self.address_modes[axis]);
        let repeats = self.has_normalised_coordinates
            && matches!(mode, AddressMode::Wrap | AddressMode::Mirror);
        let mut place = match f64::from(coordinate) {
            _ if coordinate.is_nan() || coordinate.is_subnormal() => 0.0,
            place if repeats => {
                if place.is_finite() {
                    place % 2.0
                } else {
                    0.0
                }
            }
            place => place,
        };
        if self.has_normalised_coordinates {
            place = (place * NORMALISED_STEPS).floor() / NORMALISED_STEPS * side as f64;
        }
        let texel = |index: i64| match mode {
            AddressMode::Wrap if repeats => Some(index.rem_euclid(side) as u32),
            AddressMode::Mirror if repeats => {
                let index = index.rem_euclid(2 * side);
                Some(index.min(2 * side - 1 - index) as u32)
            }
            AddressMode::Border => (0..side).contains(&index).then_some(index as u32),
            _ => Some(index.clamp(0, side - 1) as u32),
        };
        let place = place.clamp(-FAR, FAR);
        if !self.filters {
            return Between::at(texel(place.floor() as i64));
        }
        let mut parts = ((place - 0.5) * f64::from(WHOLE) + 0.5).floor() as i64;
        if !repeats && mode != AddressMode::Border {
            parts = parts.clamp(0, (side - 1) * i64::from(WHOLE));
        }
        let (first, weight) = (parts.div_euclid(WHOLE.into()), parts.rem_euclid(WHOLE.into()));
        Between { texels: [texel(first), texel(first + 1)], weight: weight as u32 }
    }

    /// What a register gets for a channel that is not filtered.
    pub fn read(&self, bits: u64) -> u64 {
        let kind = self.channel_type();
        let value = numbers::value(kind, bits);
        match kind {
            Type::Single => bits,
            Type::Half => numbers::bits(Type::Single, value),
            _ if self.reads_normalised => {
                numbers::bits(Type::Single, (value / self.full_scale()).max(-1.0))
            }
            _ => kind.extend(bits),
        }
    }

    pub fn blend(&self, values: [f64; 8], weights: [u32; 8]) -> f32 {
        match self.channel_type() {
            Type::Single => {
                let flushed = |value: f64| value * f64::from(!(value as f32).is_subnormal());
                blend_floats(values.map(flushed), weights, f32::MANTISSA_DIGITS as i32)
            }
            Type::Half => {
                blend_floats(values, weights, crate::cuda::numbers::HALF_FRACTION_BITS as i32 + 1)
            }
            // Integers are blended at 16 bits.
            kind => {
                let sum: f64 = values
                    .iter()
                    .zip(weights)
                    .map(|(value, weight)| value * f64::from(weight))
                    .sum();
                let wide_scale = kind.resized(16).saturate(i128::MAX) as f64;
                let wide = match kind {
                    // This is how a card approximates the product in the other arm.
                    Type::Signed(8) => {
                        let sum = sum as i64;
                        (sum + ((sum + (sum >> 12 << 4) + 64) >> 7)) as f64
                    }
                    _ => (sum * wide_scale / self.full_scale() / f64::from(WHOLE) + 0.5).floor(),
                };
                (wide / wide_scale).max(-1.0) as f32
            }
        }
    }
}

/// Each plane's values are cut to the precision of its largest, and the sum is rounded away from 0.
fn blend_floats(values: [f64; 8], weights: [u32; 8], digits: i32) -> f32 {
    let last_digit = |value: f64| libm::scalbn(1.0, libm::frexp(value).1 - digits);
    let plane = |corners: std::ops::Range<usize>| {
        let used = corners.filter(|&corner| weights[corner] > 0);
        let largest = used.clone().map(|corner| values[corner].abs()).fold(0.0, f64::max);
        let unit = last_digit(largest) / f64::from(1 << GUARD_BITS);
        let part =
            |corner: usize| (values[corner] / unit).trunc() * unit * f64::from(weights[corner]);
        used.map(part).sum::<f64>()
    };
    let sum = (plane(0..4) + plane(4..8)) / f64::from(WHOLE);
    ((sum / last_digit(sum)).round() * last_digit(sum)) as f32
}
