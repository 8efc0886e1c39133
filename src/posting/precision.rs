//! How fine the amounts of an asset may be, and how the legs of a payment share a part of it.

use crate::error::{Code, Result};
use crate::values::{Amount, currency};

/// The type of an asset whose code is from ISO 4217.
pub const CURRENCY: &str = "currency";

/// A share that had to be rounded at the finest scale there is uses its last decimals, and so has more than these.
const EXACT_DECIMALS_MAX: u8 = Amount::SCALE_MAX - 7;
/// With this many digits in the smallest share, no share is off by a ten-millionth of itself.
const SIGNIFICANT_DIGITS: u8 = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Precision {
    /// The asset has a scale: no amount may have more decimals.
    Scale(u8),
    /// A currency without a scale. Any amount is taken, but Partida makes none that is finer than it has to be.
    MinorUnit(u8),
    /// Nothing is known of the asset's units.
    #[default]
    Unlimited,
}

impl Precision {
    pub fn of_asset(asset_type: &str, code: &str, scale: Option<i16>) -> Self {
        let minor_unit = currency::decimals(code).filter(|_| asset_type == CURRENCY);
        match (scale, minor_unit) {
            (Some(scale), _) => Self::Scale(scale as u8),
            (None, Some(decimals)) => Self::MinorUnit(decimals as u8),
            (None, None) => Self::Unlimited,
        }
    }

    /// Refuses an amount that is finer than the scale.
    pub fn admit(self, amount: Amount, asset: &str) -> Result<()> {
        match self {
            Self::Scale(scale) if amount.decimals() > scale => {
                Err(Code::TooFine.because(format!("{asset} has {scale} decimals, so {amount} cannot be posted.")))
            }
            _ => Ok(()),
        }
    }

    /// Shares `part` among the legs of one side, in proportion. It must be above zero and at most their sum. The shares
    /// add up to it, and none is more than its leg.
    pub fn share(self, part: Amount, legs: &[Amount], asset: &str) -> Result<Vec<Amount>> {
        let finest = legs.iter().map(|leg| leg.decimals()).fold(part.decimals(), u8::max);
        match self {
            Self::Scale(scale) => {
                self.admit(part, asset)?;
                Ok(part.apportion(&whole_units(part, legs, scale, asset)?, scale))
            }
            Self::MinorUnit(decimals) => Ok(part.apportion(legs, decimals.max(finest))),
            Self::Unlimited => {
                let shares = part.apportion(legs, Amount::SCALE_MAX);
                if shares.iter().all(|share| share.decimals() <= EXACT_DECIMALS_MAX) {
                    return Ok(shares);
                }
                let needed = shares.iter().filter_map(|share| share.decimals_for_digits(SIGNIFICANT_DIGITS));
                Ok(part.apportion(legs, needed.fold(finest, u8::max)))
            }
        }
    }
}

/// A payment from before its asset had a scale may have finer legs. Each can give back only its whole units.
fn whole_units(part: Amount, legs: &[Amount], scale: u8, asset: &str) -> Result<Vec<Amount>> {
    let units = Vec::from_iter(legs.iter().map(|leg| leg.rounded_down(scale)));
    match Amount::checked_sum(units.iter().copied()) {
        Some(most) if most < part => Err(Code::TooFine.because(format!(
            "{asset} now has {scale} decimals and this payment has finer legs, so no more than {most} can be refunded."
        ))),
        _ => Ok(units),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Precision::{MinorUnit, Scale, Unlimited};
    use super::*;

    fn amounts(text: &str) -> Vec<Amount> {
        text.split(' ').map(|word| word.parse().unwrap()).collect()
    }

    #[test]
    fn a_part_is_shared_in_the_units_of_its_asset() {
        for (precision, legs, part, expected) in [
            (MinorUnit(2), "1 29", "10", Ok("0.33 9.67")),
            (MinorUnit(2), "10 10 10", "10", Ok("3.34 3.33 3.33")),
            (MinorUnit(2), "3.2 58.1 38.7", "33.33", Ok("1.07 19.36 12.9")),
            (MinorUnit(2), "0.125 9.875", "1", Ok("0.013 0.987")),
            (MinorUnit(2), "1 1", "0.003", Ok("0.002 0.001")),
            (MinorUnit(0), "100 200", "100", Ok("33 67")),
            (MinorUnit(3), "1 2", "1", Ok("0.333 0.667")),
            (Unlimited, "2 1", "1", Ok("0.66666667 0.33333333")),
            (Unlimited, "3.2 96.8", "33.33", Ok("1.06656 32.26344")),
            (Unlimited, "0.00000001 0.00000029", "0.0000001", Ok("0.0000000033333333 0.0000000966666667")),
            (Unlimited, "2000000000 1000000000", "1000000000", Ok("666666667 333333333")),
            (Scale(2), "1 29", "10", Ok("0.33 9.67")),
            (Scale(2), "1 29", "0.005", Err(Code::TooFine)),
            (Scale(2), "0.125 0.875", "0.99", Ok("0.12 0.87")),
            (Scale(2), "0.125 0.875", "1", Err(Code::TooFine)),
        ] {
            let shares = precision.share(part.parse().unwrap(), &amounts(legs), "X").map_err(|error| error.code);
            assert_eq!(shares, expected.map(amounts), "{part} of {legs} with {precision:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn shares_add_up_and_never_pass_their_legs(
            legs in prop::collection::vec(r"[1-9][0-9]{0,20}\.[0-9]{0,9}|0\.0{0,20}[1-9]", 1..6),
            percent in 1..=100i64,
            precision in prop::sample::select(vec![MinorUnit(0), MinorUnit(2), Unlimited]),
        ) {
            let legs = amounts(&legs.join(" "));
            let part = legs[0].fraction(percent, 100).unwrap();
            let shares = precision.share(part, &legs, "X").unwrap();
            prop_assert_eq!(Amount::checked_sum(shares.clone()), Some(part));
            prop_assert!(shares.iter().zip(&legs).all(|(share, leg)| (Amount::ZERO..=*leg).contains(share)));
        }

        #[test]
        fn a_currency_in_cents_is_shared_as_if_it_had_the_scale(
            legs in prop::collection::vec(r"[1-9][0-9]{0,5}\.[0-9]{0,2}", 1..6),
        ) {
            let legs = amounts(&legs.join(" "));
            prop_assert_eq!(MinorUnit(2).share(legs[0], &legs, "X"), Scale(2).share(legs[0], &legs, "X"));
        }
    }
}
