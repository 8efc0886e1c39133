//! The refusal of an item in a client's batch, as the journal keeps it so that a repeat gets the same answer.
//!
//! This is a stored format, and [`Error`] is not: errors may gain fields, and codes may be renamed.

use serde::{Deserialize, Serialize};

use crate::error::{Code, Error, Result};
use crate::ids::PostingId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    /// A name from [`STORED_NAMES`], or else the code that clients see.
    code: String,
    message: String,
    field: Option<String>,
    transaction_id: Option<PostingId>,
    /// Format 2 has these two places, which are always empty.
    position: (),
    cause: (),
}

impl Refusal {
    pub fn of(error: &Error) -> Self {
        Self {
            code: stored_code(error.code).into(),
            message: error.message.clone(),
            field: error.field.clone(),
            transaction_id: error.transaction_id,
            position: (),
            cause: (),
        }
    }

    /// Fails if a later release has stored a code that this one lacks.
    pub fn to_error(&self) -> Result<Error> {
        let code = Code::ALL.iter().find(|&&code| stored_code(code) == self.code);
        let code = *code.ok_or_else(|| Error::internal(format!("a stored refusal has the code {:?}", self.code)))?;
        let Self { message, field, transaction_id, .. } = self.clone();
        Ok(Error { code, message, field, transaction_id, position: None, cause: None })
    }

    pub fn estimated_bytes(&self) -> usize {
        self.code.len() + self.message.len() + self.field.as_ref().map_or(0, String::len)
    }
}

fn stored_code(code: Code) -> &'static str {
    let (_, public_code, _) = code.describe();
    STORED_NAMES.iter().find(|(named, _)| *named == code).map_or(public_code, |(_, name)| name)
}

/// The names under which release 0.1.0 stored refusals. The texts never change, and no new code needs one.
const STORED_NAMES: &[(Code, &str)] = &[
    (Code::AliasOffRoute, "AliasOffRoute"),
    (Code::AlreadyReverted, "AlreadyReverted"),
    (Code::AmbiguousLeg, "AmbiguousLeg"),
    (Code::ConditionFailed, "ConditionFailed"),
    (Code::DatedHold, "DatedHold"),
    (Code::ExternalHold, "ExternalHold"),
    (Code::FutureDate, "FutureDate"),
    (Code::HoldExpired, "HoldExpired"),
    (Code::InsufficientFunds, "InsufficientFunds"),
    (Code::InternalPosting, "InternalPosting"),
    (Code::InvalidBalanceSettings, "InvalidBalanceSettings"),
    (Code::InvalidDirection, "InvalidDirection"),
    (Code::InvalidField, "InvalidField"),
    (Code::InvalidRouteType, "InvalidRouteType"),
    (Code::InvalidRule, "InvalidRule"),
    (Code::InvalidRuleType, "InvalidRuleType"),
    (Code::InvalidSetting, "InvalidSetting"),
    (Code::IsReversal, "IsReversal"),
    (Code::MalformedBody, "MalformedBody"),
    (Code::MetadataKeyTooLong, "MetadataKeyTooLong"),
    (Code::MetadataValueTooLong, "MetadataValueTooLong"),
    (Code::MisplacedSetting, "MisplacedSetting"),
    (Code::MissingField, "MissingField"),
    (Code::MissingOverdraftRubric, "MissingOverdraftRubric"),
    (Code::MissingRoute, "MissingRoute"),
    (Code::NestedMetadata, "NestedMetadata"),
    (Code::NoRouteForAction, "NoRouteForAction"),
    (Code::NotAllowed, "NotAllowed"),
    (Code::NotFound, "NotFound"),
    (Code::NotPositive, "NotPositive"),
    (Code::OffRoute, "OffRoute"),
    (Code::OneWayRoute, "OneWayRoute"),
    (Code::OutOfRange, "OutOfRange"),
    (Code::OverLimit, "OverLimit"),
    (Code::PeriodClosed, "PeriodClosed"),
    (Code::Repeated, "Repeated"),
    (Code::RouteNotAnId, "RouteNotAnId"),
    (Code::RoutesDiffer, "RoutesDiffer"),
    (Code::SameBalance, "SameBalance"),
    (Code::TooDeep, "TooDeep"),
    (Code::TooFine, "TooFine"),
    (Code::TooManyKeys, "TooManyKeys"),
    (Code::TooMuch, "TooMuch"),
    (Code::TotalsDiffer, "TotalsDiffer"),
    (Code::TypeOffRoute, "TypeOffRoute"),
    (Code::UnknownAsset, "UnknownAsset"),
    (Code::UnknownBalance, "UnknownBalance"),
    (Code::UnknownField, "UnknownField"),
    (Code::UnknownSetting, "UnknownSetting"),
    (Code::UnknownTransactionRoute, "UnknownTransactionRoute"),
    (Code::WrongStatus, "WrongStatus"),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_refusal_comes_back_as_it_was() {
        // A tenant is refused before any item is read, and Midaz uses that code for a date too.
        for code in Code::ALL.iter().filter(|&&code| code != Code::TenantSuspended && code != Code::InvalidDate) {
            let error = Error { transaction_id: Some(PostingId::default()), ..code.field("send", "is wrong") };
            assert_eq!(Refusal::of(&error).to_error(), Ok(error));
        }
    }
}
