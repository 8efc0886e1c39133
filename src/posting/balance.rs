//! What the rules know of a balance.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::Arc;

use poem_openapi::Enum;
use sea_orm::{DeriveActiveEnum, EnumIter};
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::ids::{AccountId, BalanceId};
use crate::values::Amount;

/// The key of the balance that every account starts with.
pub const DEFAULT_KEY: &str = "default";

/// The key of the balance that mirrors what an account's other balances owe.
pub const MIRROR_KEY: &str = "overdraft";

/// The type of an account that stands for the world outside the ledger.
pub const EXTERNAL: &str = "external";

/// A balance's compact key within one database. It is never shown, hashed or exported.
pub type BalanceNumber = i64;

/// A side of the books. A balance's own direction is the one that raises it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Enum, EnumIter, DeriveActiveEnum)]
#[serde(rename_all = "lowercase")]
#[oai(rename_all = "lowercase")]
#[sea_orm(rs_type = "i16", db_type = "SmallInteger")]
pub enum Direction {
    Debit = 0,
    Credit = 1,
}

impl Direction {
    pub fn opposite(self) -> Self {
        match self {
            Self::Debit => Self::Credit,
            Self::Credit => Self::Debit,
        }
    }
}

/// How a client names a balance.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Address {
    pub alias: String,
    pub key: String,
}

impl Address {
    pub fn is_mirror(&self) -> bool {
        self.key == MIRROR_KEY
    }

    pub fn mirror(&self) -> Self {
        Self { alias: self.alias.clone(), key: MIRROR_KEY.into() }
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.key.as_str() {
            DEFAULT_KEY => write!(f, "`{}`", self.alias),
            key => write!(f, "`{}` (balance `{key}`)", self.alias),
        }
    }
}

/// The part of a balance that never changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BalanceIdentity {
    pub number: BalanceNumber,
    pub id: BalanceId,
    pub account_id: AccountId,
    pub address: Address,
    pub direction: Direction,
    /// Stands for the world outside the ledger, so it needs no funds.
    pub is_external: bool,
}

#[derive(Clone, Debug)]
pub struct Balance {
    pub identity: Arc<BalanceIdentity>,
    pub asset: String,
    pub account_type: String,
    pub account_state: AccountState,
    pub overdraft: Overdraft,
    /// It may owe, or once could, so its account has a mirror.
    pub is_mirrored: bool,
    pub allows_sending: bool,
    pub allows_receiving: bool,
    pub position: Position,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AccountState {
    Active,
    /// None of the account's balances sends or receives.
    Stopped,
}

impl AccountState {
    /// A status is free text, of which two words have a meaning, in any case.
    pub fn of(is_blocked: bool, status_code: &str) -> Self {
        let has_stopping_status = matches!(status_code.to_uppercase().as_str(), "INACTIVE" | "BLOCKED");
        if is_blocked || has_stopping_status { Self::Stopped } else { Self::Active }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Overdraft {
    #[default]
    None,
    UpTo(Amount),
    Unlimited,
}

/// A balance's figures after as many operations as `version` says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub version: i64,
    pub available: Amount,
    pub on_hold: Amount,
    pub overdraft_used: Amount,
}

impl Position {
    /// The later of two positions of one balance.
    pub fn latest(self, other: Self) -> Self {
        if other.version > self.version { other } else { self }
    }

    /// Whether the balance has funds, a hold or a debt. Only one that has none can be deleted.
    pub fn has_money(self) -> bool {
        [self.available, self.on_hold, self.overdraft_used] != [Amount::ZERO; 3]
    }

    /// What is available, or below zero what is owed.
    pub fn net(self) -> Amount {
        if self.overdraft_used > Amount::ZERO { -self.overdraft_used } else { self.available }
    }

    /// What the balance adds to its asset's books. These sum to zero over a ledger.
    pub fn worth(self, direction: Direction) -> Option<Amount> {
        match direction {
            Direction::Credit => Amount::checked_sum([self.available, self.on_hold, -self.overdraft_used]),
            Direction::Debit => Some(-self.available),
        }
    }
}

/// The four figures with spaces between: the form of a live balance in Redis.
impl Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {} {} {}", self.version, self.available, self.on_hold, self.overdraft_used)
    }
}

impl FromStr for Position {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut words = text.split(' ');
        let mut read = || {
            Some(Self {
                version: words.next()?.parse().ok()?,
                available: words.next()?.parse().ok()?,
                on_hold: words.next()?.parse().ok()?,
                overdraft_used: words.next()?.parse().ok()?,
            })
        };
        read().ok_or_else(|| Error::internal(format!("{text:?} is not a balance's position")))
    }
}
