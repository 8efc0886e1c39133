//! Sums of amounts, which have no upper limit.

use std::cmp::Ordering;
use std::fmt::{self, Display};
use std::iter::Sum;
use std::ops::{Add, AddAssign, Neg, Sub};
use std::str::FromStr;

use num_bigint::BigInt;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Amount;

const DECIMALS: usize = Amount::SCALE_MAX as usize;
/// Bounds the work that a total in a client's cursor can cause. The sums of a real ledger are far shorter.
const TEXT_BYTES_MAX: usize = 128;

/// An exact sum of amounts, which may be too large to be an [`Amount`] itself. It is written as an amount is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Total(Size);

/// A report adds millions of amounts, so a total that can be an amount always is one.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Size {
    Ordinary(Amount),
    /// In the units of an amount.
    Huge(BigInt),
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("must be a plain decimal of at most {TEXT_BYTES_MAX} characters and {DECIMALS} decimals")]
pub struct NotATotal;

impl Total {
    pub const ZERO: Self = Self(Size::Ordinary(Amount::ZERO));

    pub fn abs(self) -> Self {
        if self < Self::ZERO { -self } else { self }
    }

    fn from_units(units: BigInt) -> Self {
        Self(Amount::from_units(&units).map_or(Size::Huge(units), Size::Ordinary))
    }

    fn units(&self) -> BigInt {
        match &self.0 {
            Size::Ordinary(amount) => BigInt::from_signed_bytes_be(&amount.to_be_bytes()),
            Size::Huge(units) => units.clone(),
        }
    }
}

impl Default for Total {
    fn default() -> Self {
        Self::ZERO
    }
}

impl From<Amount> for Total {
    fn from(amount: Amount) -> Self {
        Self(Size::Ordinary(amount))
    }
}

impl From<&Total> for Total {
    fn from(total: &Self) -> Self {
        total.clone()
    }
}

impl<T: Into<Total>> AddAssign<T> for Total {
    fn add_assign(&mut self, other: T) {
        let other = other.into();
        if let (Size::Ordinary(own), Size::Ordinary(other)) = (&mut self.0, &other.0)
            && let Some(sum) = own.checked_add(*other)
        {
            *own = sum;
        } else {
            *self = Self::from_units(self.units() + other.units());
        }
    }
}

impl<T: Into<Total>> Add<T> for Total {
    type Output = Self;

    fn add(mut self, other: T) -> Self {
        self += other;
        self
    }
}

impl<T: Into<Total>> Sub<T> for Total {
    type Output = Self;

    fn sub(self, other: T) -> Self {
        self.add(other.into().neg())
    }
}

impl<T: Into<Total>> Sum<T> for Total {
    fn sum<I: Iterator<Item = T>>(parts: I) -> Self {
        parts.fold(Self::ZERO, Add::add)
    }
}

impl Neg for Total {
    type Output = Self;

    fn neg(self) -> Self {
        Self(match self.0 {
            Size::Ordinary(amount) => Size::Ordinary(-amount),
            Size::Huge(units) => Size::Huge(-units),
        })
    }
}

impl Ord for Total {
    fn cmp(&self, other: &Self) -> Ordering {
        match (&self.0, &other.0) {
            (Size::Ordinary(own), Size::Ordinary(other)) => own.cmp(other),
            _ => self.units().cmp(&other.units()),
        }
    }
}

impl PartialOrd for Total {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Display for Total {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let digits = match &self.0 {
            Size::Ordinary(amount) => return amount.fmt(f),
            Size::Huge(units) => units.to_string(),
        };
        let (whole, fraction) = digits.split_at(digits.len() - DECIMALS);
        match fraction.trim_end_matches('0') {
            "" => f.write_str(whole),
            fraction => write!(f, "{whole}.{fraction}"),
        }
    }
}

impl FromStr for Total {
    type Err = NotATotal;

    fn from_str(text: &str) -> Result<Self, NotATotal> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let unsigned = whole.strip_prefix('-').unwrap_or(whole);
        let is_plain =
            !unsigned.is_empty() && unsigned.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
        if !is_plain || text.len() > TEXT_BYTES_MAX || fraction.len() > DECIMALS {
            return Err(NotATotal);
        }
        format!("{whole}{fraction:0<DECIMALS$}").parse().map(Self::from_units).map_err(|_| NotATotal)
    }
}

impl Serialize for Total {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Total {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

super::api_type!(
    Total,
    MetaSchema { example: Some("12.5".into()), ..MetaSchema::new_with_format("string", "decimal") }
);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_total_is_written_and_added_as_an_amount_is(texts in [r"-?[0-9]{1,44}\.[0-9]{0,30}|-?0\.0{0,29}[01]"; 2]) {
            let [first, second] = texts.map(|text| text.parse::<Amount>().unwrap());
            prop_assert_eq!(Total::from(first).to_string(), first.to_string());
            prop_assert_eq!((Total::from(first) - second).to_string(), first.checked_sub(second).unwrap().to_string());
        }

        #[test]
        fn a_sum_may_pass_the_largest_amount_and_come_back(text in r"-?[5-9][0-9]{44}\.[0-9]{0,30}") {
            let large = text.parse::<Amount>().unwrap();
            let twice = Total::from(large) + large;
            prop_assert!(twice.clone().abs() > large.abs().into());
            prop_assert_eq!(twice - large, large.into());
        }

        #[test]
        fn text_survives_a_round_trip(text in r"-?[1-9][0-9]{0,70}(\.[0-9]{0,29}[1-9])?") {
            prop_assert_eq!(text.parse::<Total>().unwrap().to_string(), text);
        }

        #[test]
        fn any_text_is_read_or_refused(text in r"[-+._0-9]{0,9}|[0-9]{0,60}\.[0-9]{0,40}|\PC{0,9}") {
            if let Ok(read) = text.parse::<Total>() {
                prop_assert_eq!(read.to_string().parse(), Ok(read));
            }
        }
    }
}
