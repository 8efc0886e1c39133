//! The currencies of ISO 4217.

use iso_currency::Currency;

/// Codes that the standard has withdrawn and that ledgers still use. Both had two decimals.
const WITHDRAWN: [&str; 2] = ["ANG", "VEF"];

pub fn is_known(code: &str) -> bool {
    WITHDRAWN.contains(&code) || Currency::from_code(code).is_some()
}

/// Returns the decimals of a currency's minor unit. Gold and the like have none.
pub fn decimals(code: &str) -> Option<u32> {
    if WITHDRAWN.contains(&code) {
        return Some(2);
    }
    Currency::from_code(code)?.exponent().map(u32::from)
}
