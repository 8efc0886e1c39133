//! Amounts of money: exact decimals, kept as a 256-bit count of units of 10⁻³⁰.

use std::cmp::Reverse;
use std::fmt::{self, Display};
use std::ops::Neg;
use std::str::FromStr;

use arrayvec::ArrayString;
use ethnum::{I256, U256, int};
use num_bigint::{BigInt, BigUint, Sign};
use sea_orm::DeriveValueType;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// An amount with 24 decimals can be split by percentage twice and still be exact.
const DECIMALS: usize = 30;
const INTEGER_DIGITS: usize = 45;
const ONE: u128 = 10u128.pow(DECIMALS as u32);
/// Every amount has fewer units than this. Twice this still fits 256 bits, so a sum of two amounts cannot overflow.
const BOUND: I256 = int!("1000000000000000000000000000000000000000000000000000000000000000000000000000");

/// An exact decimal. Arithmetic that cannot be exact gives `None`; nothing is ever rounded.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, DeriveValueType)]
#[sea_orm(value_type = "String")]
pub struct Amount(I256);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum NotAnAmount {
    #[error("must be a plain decimal such as \"12.50\", without exponent, spaces or thousands separators")]
    Malformed,
    #[error("must have at most {INTEGER_DIGITS} integer digits and {DECIMALS} decimals")]
    TooManyDigits,
}

impl Amount {
    pub const ZERO: Self = Self(I256::ZERO);
    pub const SCALE_MAX: u8 = DECIMALS as u8;

    pub fn checked_add(self, other: Self) -> Option<Self> {
        Self::bounded(self.0 + other.0)
    }

    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.checked_add(-other)
    }

    pub fn checked_sum(amounts: impl IntoIterator<Item = Self>) -> Option<Self> {
        amounts.into_iter().try_fold(Self::ZERO, Self::checked_add)
    }

    /// Returns `self × numerator / denominator`, or `None` if that is inexact or too large.
    pub fn fraction(self, numerator: i64, denominator: i64) -> Option<Self> {
        let numerator = I256::from(numerator);
        let denominator = I256::from(denominator);
        // Dividing first keeps the largest amounts from overflowing.
        let quotient = self.0 / denominator;
        let rest = self.0 % denominator * numerator;
        if rest % denominator != 0 {
            return None;
        }
        Self::bounded(quotient.checked_mul(numerator)?.checked_add(rest / denominator)?)
    }

    pub fn abs(self) -> Self {
        Self(self.0.abs())
    }

    /// Returns how many decimals it takes to write this amount.
    pub fn decimals(self) -> u8 {
        (0..DECIMALS as u8).find(|&scale| self.0 % step_size(scale) == 0).unwrap_or(DECIMALS as u8)
    }

    /// Returns the fewest decimals that give this amount `digits` significant digits, or [`Self::SCALE_MAX`] if no
    /// number of them does. Zero has no significant digits, and gives `None`.
    pub fn decimals_for_digits(self, digits: u8) -> Option<u8> {
        let least_steps = I256::from(10u128.pow(u32::from(digits) - 1));
        let found = (0..Self::SCALE_MAX).find(|&scale| self.0.abs() / step_size(scale) >= least_steps);
        (self != Self::ZERO).then_some(found.unwrap_or(Self::SCALE_MAX))
    }

    /// Drops the decimals beyond `scale`. The amount must not be negative.
    pub fn rounded_down(self, scale: u8) -> Self {
        Self(self.0 - self.0 % step_size(scale))
    }

    /// Shares this amount out in proportion to `weights`, in steps of `scale` decimals, so that the shares add up to it
    /// exactly. Steps that are left over go to the shares that lost most by being rounded down, and among equals to the
    /// first. Nothing may be negative, the weights not all zero, and this amount no finer than `scale`.
    pub fn apportion(self, weights: &[Self], scale: u8) -> Vec<Self> {
        // A weight times the number of steps may not fit 256 bits.
        let steps = to_big(self.0 / step_size(scale));
        let total_weight: BigUint = weights.iter().map(|weight| to_big(weight.0)).sum();
        let numerators: Vec<_> = weights.iter().map(|weight| to_big(weight.0) * &steps).collect();
        let mut shares: Vec<_> = numerators.iter().map(|numerator| numerator / &total_weight).collect();

        let mut by_loss = Vec::from_iter(0..weights.len());
        by_loss.sort_by_cached_key(|&index| Reverse(&numerators[index] % &total_weight));
        let left_over = usize::try_from(steps - shares.iter().sum::<BigUint>()).expect("each share loses under a step");
        for &index in &by_loss[..left_over] {
            shares[index] += 1u8;
        }
        shares.iter().map(|share| Self(from_big(share) * step_size(scale))).collect()
    }

    /// `None` if that many units of 10⁻³⁰ are too large.
    pub(super) fn from_units(units: &BigInt) -> Option<Self> {
        let size = (units.bits() < 255).then(|| from_big(units.magnitude()))?;
        Self::bounded(if units.sign() == Sign::Minus { -size } else { size })
    }

    fn bounded(units: I256) -> Option<Self> {
        (-BOUND < units && units < BOUND).then_some(Self(units))
    }

    /// Writes the amount without exponent or trailing zeros. It avoids allocating, as a posting writes some fifty.
    fn text(self) -> ArrayString<{ "-.".len() + INTEGER_DIGITS + DECIMALS }> {
        let mut text = ArrayString::new();
        let mut digits = itoa::Buffer::new();
        if self.0.is_negative() {
            text.push('-');
        }
        let (whole, fraction) = self.0.unsigned_abs().div_rem(U256::new(ONE));
        match u64::try_from(whole) {
            Ok(small) => text.push_str(digits.format(small)),
            Err(_) => text.push_str(&whole.to_string()),
        }
        if fraction != 0 {
            text.push('.');
            // Adding `ONE` pads the fraction with leading zeros, and the slice takes that 1 off again.
            text.push_str(digits.format(ONE + fraction.as_u128())[1..].trim_end_matches('0'));
        }
        text
    }

    /// Returns the form that the journal's hash covers: units of 10⁻³⁰ in two's complement.
    pub fn to_be_bytes(self) -> [u8; 32] {
        self.0.to_be_bytes()
    }
}

/// Converts a number that is not negative.
fn to_big(number: I256) -> BigUint {
    BigUint::from_bytes_le(&number.to_le_bytes())
}

fn from_big(number: &BigUint) -> I256 {
    let mut result = I256::ZERO;
    for digit in number.iter_u64_digits().rev() {
        result = (result << 64) + I256::from(digit);
    }
    result
}

/// Returns the units in the smallest amount that has `scale` decimals, such as 0.01 for a scale of 2.
fn step_size(scale: u8) -> I256 {
    I256::from(ONE / 10u128.pow(scale.into()))
}

impl Neg for Amount {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl FromStr for Amount {
    type Err = NotAnAmount;

    fn from_str(text: &str) -> Result<Self, NotAnAmount> {
        let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let has_only_digits = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
        if !has_only_digits || (whole.is_empty() && fraction.is_empty()) {
            return Err(NotAnAmount::Malformed);
        }
        let whole = whole.trim_start_matches('0');
        let fraction = fraction.trim_end_matches('0');
        if whole.len() > INTEGER_DIGITS || fraction.len() > DECIMALS {
            return Err(NotAnAmount::TooManyDigits);
        }
        // Reports parse millions of amounts, so digits are gathered in 128 bits, up to thirty at a time.
        let digits = |text: &str| text.bytes().fold(0, |number, digit| number * 10 + u128::from(digit - b'0'));
        let (high, low) = whole.split_at(whole.len().saturating_sub(DECIMALS));
        let whole = U256::new(digits(high)).wrapping_mul(ONE.into()) + digits(low);
        let fraction = digits(fraction) * 10u128.pow((DECIMALS - fraction.len()) as u32);
        let amount = Self((whole.wrapping_mul(ONE.into()) + fraction).as_i256());
        Ok(if text.starts_with('-') { -amount } else { amount })
    }
}

impl Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text())
    }
}

impl fmt::Debug for Amount {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if *self == Self::ZERO { serializer.serialize_str("0") } else { serializer.serialize_str(&self.text()) }
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

super::api_type!(
    Amount,
    MetaSchema { example: Some("12.5".into()), ..MetaSchema::new_with_format("string", "decimal") }
);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn amount(text: &str) -> Amount {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_are_normalised() {
        for (text, normal) in [("7.50", "7.5"), ("+1", "1"), (".5", "0.5"), ("5.", "5"), ("01", "1"), ("-0.0", "0")] {
            assert_eq!(amount(text).to_string(), normal);
        }
    }

    #[test]
    fn what_cannot_be_kept_exactly_is_refused() {
        for text in ["", ".", "-", "1e3", "1,5", " 1", "NaN", "--1", "1.2.3", "١"] {
            assert_eq!(text.parse::<Amount>(), Err(NotAnAmount::Malformed), "{text}");
        }
        for text in ["1".repeat(46), format!("0.{}", "1".repeat(31))] {
            assert_eq!(text.parse::<Amount>(), Err(NotAnAmount::TooManyDigits), "{text}");
        }
        let smallest = amount(&format!("0.{}1", "0".repeat(29)));
        let largest = amount(&format!("{}.{}", "9".repeat(45), "9".repeat(30)));
        assert_eq!(smallest.fraction(1, 2), None);
        assert_eq!(largest.checked_add(smallest), None);
        assert_eq!((-largest).checked_sub(smallest), None);
        assert_eq!(largest.fraction(10_000, 10_000), Some(largest));
        assert_eq!(largest.fraction(i64::MAX, 1), None);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn text_survives_a_round_trip(text in r"-?[1-9][0-9]{0,44}(\.[0-9]{0,29}[1-9])?") {
            prop_assert_eq!(amount(&text).to_string(), text);
        }

        #[test]
        fn any_text_is_read_or_refused(text in r"[-+.0-9e ]{0,90}|\PC{0,9}") {
            if let Ok(read) = text.parse::<Amount>() {
                prop_assert_eq!(amount(&read.to_string()), read);
            }
        }

        #[test]
        fn apportioned_shares_make_the_whole_and_are_in_proportion(
            weights in prop::collection::vec(r"[0-9]{1,43}\.[0-9]{2}", 1..9),
            part in 0..=100i64,
        ) {
            let weights: Vec<_> = weights.iter().map(|text| amount(text)).chain([amount("1")]).collect();
            let total = Amount::checked_sum(weights.clone()).unwrap().fraction(part, 100).unwrap();
            let shares = total.apportion(&weights, 4);
            prop_assert_eq!(Amount::checked_sum(shares.clone()), Some(total));
            for (share, weight) in shares.iter().zip(weights) {
                prop_assert_eq!(Some(*share), weight.fraction(part, 100));
            }
            let cents = total.apportion(&[amount("1"); 3], total.decimals());
            prop_assert_eq!(Amount::checked_sum(cents.clone()), Some(total));
            prop_assert!(cents.is_sorted_by(|earlier, later| earlier >= later));
            prop_assert!(cents.iter().all(|cent| cent.decimals() <= total.decimals()));
        }

        #[test]
        fn complementary_shares_make_the_whole(text in r"[0-9]{1,45}\.[0-9]{0,26}", part in 0..10_000i64) {
            let shares = [part, 10_000 - part].map(|part| amount(&text).fraction(part, 10_000).unwrap());
            prop_assert_eq!(Amount::checked_sum(shares), Some(amount(&text)));
        }
    }
}
