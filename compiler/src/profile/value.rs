//! The profile of a value or a type: uninitialized, then one, then generic.

use super::Count;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Observed<T> {
    Uninitialized,
    One {
        value: T,
        samples: u32,
    },
    /// There has been one value in each run, and it is not told: see [`Observed::conceal`].
    Concealed {
        samples: u32,
    },
    Generic,
}

impl<T> Observed<T> {
    /// A value that `convert` cannot express counts as generic.
    pub fn and_then<U>(self, convert: impl FnOnce(T) -> Option<U>) -> Observed<U> {
        match self {
            Self::Uninitialized => Observed::Uninitialized,
            Self::One { value, samples } => {
                convert(value).map_or(Observed::Generic, |value| Observed::One { value, samples })
            }
            Self::Concealed { samples } => Observed::Concealed { samples },
            Self::Generic => Observed::Generic,
        }
    }
}

impl Observed<u128> {
    /// Leaves no bits that could be a guest's secret: only zero, which is also null, and one.
    pub fn conceal(self) -> Self {
        match self {
            Self::One { value: 2.., samples } => Self::Concealed { samples },
            other => other,
        }
    }

    /// The first two words of a cell with this state. They are all that a concealed value or an index needs.
    pub fn first_words(self) -> [u32; 2] {
        match self {
            Self::Uninitialized => [0, 0],
            Self::One { value, samples } => [samples, value as u32],
            Self::Concealed { samples } => [!samples, 0],
            Self::Generic => [GENERIC, 0],
        }
    }
}

/// Compares raw bits, so 0.0 is not -0.0 and a NaN equals the same NaN. `WORDS` is the value's size in 32-bit words.
#[repr(C)]
#[derive(Debug)]
pub struct ValueCell<const WORDS: usize> {
    /// Inverted while the value is concealed. A count that overflows looks the same, and the next sample mends it.
    samples: Count,
    words: [Count; WORDS],
}

const GENERIC: u32 = u32::MAX;

/// What a value inherits from the count of a concealed one. No bet needs more.
const MAX_CARRIED_SAMPLES: u32 = 1 << 30;

impl<const WORDS: usize> ValueCell<WORDS> {
    #[inline(always)]
    pub fn is_generic(&self) -> bool {
        self.samples.get() == GENERIC
    }

    #[inline(always)]
    pub fn record(&self, bits: u128) {
        let word = |index: usize| (bits >> (32 * index)) as u32;
        match self.samples.get() {
            GENERIC => {}
            samples if samples as i32 <= 0 => {
                (0..WORDS).for_each(|index| self.words[index].set(word(index)));
                self.samples.set(samples.wrapping_neg().clamp(1, MAX_CARRIED_SAMPLES));
            }
            samples if (0..WORDS).all(|index| self.words[index].get() == word(index)) => self.samples.set(samples + 1),
            _ => self.make_generic(),
        }
    }

    /// Also how a profile is disabled.
    #[inline(always)]
    pub fn make_generic(&self) {
        self.samples.set(GENERIC);
    }

    #[inline(always)]
    pub fn read(&self) -> Observed<u128> {
        match self.samples.get() {
            0 => Observed::Uninitialized,
            GENERIC => Observed::Generic,
            samples if (samples as i32) < 0 => Observed::Concealed { samples: !samples },
            samples => {
                let value = self.words.iter().rev().fold(0, |bits, word| bits << 32 | u128::from(word.get()));
                Observed::One { value, samples }
            }
        }
    }

    pub fn write(&self, observed: Observed<u128>) {
        self.samples.set(0);
        match observed {
            Observed::Uninitialized => {}
            Observed::One { value, samples } => {
                self.record(value);
                self.samples.set(samples);
            }
            Observed::Concealed { samples } => self.samples.set(!samples),
            Observed::Generic => self.make_generic(),
        }
    }

    /// Adds what was seen elsewhere, and gives the state that results.
    pub fn widen(&self, observed: Observed<u128>) -> Observed<u128> {
        match observed {
            Observed::One { value, .. } => self.record(value),
            Observed::Generic => self.make_generic(),
            Observed::Uninitialized | Observed::Concealed { .. } => {}
        }
        self.read()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(values: &[f64]) -> Observed<u128> {
        let cell = ValueCell::<2> { samples: Count::default(), words: Default::default() };
        values.iter().for_each(|value| cell.record(value.to_bits().into()));
        cell.read()
    }

    #[test]
    fn floats_are_compared_by_their_bits() {
        assert_eq!(after(&[]), Observed::Uninitialized);
        assert_eq!(after(&[f64::NAN, f64::NAN]), Observed::One { value: f64::NAN.to_bits().into(), samples: 2 });
        assert_eq!(after(&[0.0, -0.0]), Observed::Generic);
        assert_eq!(after(&[f64::NAN, f64::from_bits(f64::NAN.to_bits() | 1)]), Observed::Generic);
    }

    #[test]
    fn a_concealed_value_gives_way_to_any_and_passes_on_its_count() {
        let cell = ValueCell::<1> { samples: Count::default(), words: Default::default() };
        cell.write(Observed::One { value: 7, samples: 9 }.conceal());
        assert_eq!((cell.read(), cell.read().first_words()), (Observed::Concealed { samples: 9 }, [!9, 0]));
        cell.record(8);
        assert_eq!(cell.read(), Observed::One { value: 8, samples: 10 });
        cell.record(7);
        assert_eq!(cell.read().first_words(), [GENERIC, 0]);
    }

    #[test]
    fn a_generic_profile_stays_generic() {
        assert_eq!(after(&[1.0, 2.0, 1.0, 1.0]), Observed::Generic);
    }
}
