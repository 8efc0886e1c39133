//! The query of a list, in which a parameter may be spelt as Midaz's SDKs spell it.

use std::fmt::Display;

use crate::error::{Code, Error, Result};

pub const SDK_DATES: [&str; 2] = ["startDate", "endDate"];
pub const SDK_SORT_ORDER: [&str; 2] = ["orderDirection", "sortDirection"];
pub const SDK_SORT_FIELD: [&str; 2] = ["orderBy", "sortBy"];

/// The names and values of a query. [`super::query`] has checked that each name is known, and is given once.
pub struct Parameters(pub Vec<(String, String)>);

#[derive(Clone, Copy)]
pub struct Parameter<'a> {
    pub name: &'a str,
    pub value: &'a str,
}

impl Parameters {
    pub fn all(&self) -> impl Iterator<Item = Parameter<'_>> {
        self.0.iter().map(|(name, value)| Parameter { name, value })
    }

    pub fn get(&self, name: &str) -> Option<Parameter<'_>> {
        self.all().find(|sent| sent.name == name)
    }

    /// Finds a parameter that has several spellings. If more than one is sent, their values must agree.
    pub fn any_of(&self, spellings: &[&str]) -> Result<Option<Parameter<'_>>> {
        let mut sent = spellings.iter().filter_map(|name| self.get(name));
        let Some(first) = sent.next() else { return Ok(None) };
        match sent.find(|other| !other.value.eq_ignore_ascii_case(first.value)) {
            Some(other) => Err(other.refuse(format_args!("contradicts `{}`", first.name))),
            None => Ok(Some(first)),
        }
    }
}

impl Parameter<'_> {
    pub fn refuse(self, problem: impl Display) -> Error {
        Code::InvalidParameter.field(self.name, problem)
    }

    pub fn whole_number(self, min_value: u64) -> Result<u64> {
        let number = self.value.parse().ok().filter(|&number| number >= min_value);
        number.ok_or_else(|| self.refuse(format_args!("must be a whole number from {min_value} up")))
    }
}
