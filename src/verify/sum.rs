//! Adds up amounts, and notices an overflow.

use crate::values::Amount;

/// A running total. It is `None` for good once it has grown too large for an amount.
pub struct Sum(pub Option<Amount>);

impl Sum {
    pub fn add(&mut self, amount: impl Into<Option<Amount>>) {
        self.0 = self.0.zip(amount.into()).and_then(|(sum, amount)| sum.checked_add(amount));
    }
}

impl Default for Sum {
    fn default() -> Self {
        Self(Some(Amount::ZERO))
    }
}
