//! The filters of a list: how each is described, and the condition that a value makes.

use poem_openapi::registry::MetaSchema;
use sea_orm::sea_query::{Expr, ExprTrait, Func};
use uuid::Uuid;

use crate::error::{Code, Result};

/// A query parameter. Unless it makes its own condition, it is named after its column.
pub struct Filter {
    pub name: &'static str,
    kind: Kind,
}

enum Kind {
    Exact,
    Prefix,
    Id,
    Flag,
    Choice(&'static [&'static str], fn(usize, &'static str) -> Expr),
}

impl Filter {
    pub const fn exact(name: &'static str) -> Self {
        Self { name, kind: Kind::Exact }
    }

    pub const fn prefix(name: &'static str) -> Self {
        Self { name, kind: Kind::Prefix }
    }

    pub const fn id(name: &'static str) -> Self {
        Self { name, kind: Kind::Id }
    }

    pub const fn flag(name: &'static str) -> Self {
        Self { name, kind: Kind::Flag }
    }

    /// One of some words, in any case. `condition` gets the word's index and the word.
    pub const fn choice(
        name: &'static str,
        words: &'static [&'static str],
        condition: fn(usize, &'static str) -> Expr,
    ) -> Self {
        Self { name, kind: Kind::Choice(words, condition) }
    }

    pub const fn status(codes: &'static [&'static str]) -> Self {
        Self::choice("status", codes, |_, code| Expr::cust("upper(status ->> 'code')").eq(code))
    }

    pub(super) fn condition(&self, value: &str) -> Result<Expr> {
        let (column, refuse) = (Expr::col(self.name), |problem: &str| Code::InvalidParameter.field(self.name, problem));
        Ok(match self.kind {
            Kind::Exact => column.eq(value),
            Kind::Prefix => {
                let start = Func::cust("substr").args([column, 1.into(), (value.chars().count() as i32).into()]);
                Func::lower(start).eq(Func::lower(value))
            }
            Kind::Id => column.eq(value.parse::<Uuid>().map_err(|_| refuse("must be a UUID"))?),
            Kind::Flag => column.eq(value.parse::<bool>().map_err(|_| refuse("must be true or false"))?),
            Kind::Choice(words, condition) => match words.iter().position(|word| word.eq_ignore_ascii_case(value)) {
                Some(index) => condition(index, words[index]),
                None => return Err(refuse(&format!("must be one of {}", words.join(", ")))),
            },
        })
    }

    pub(super) fn schema(&self) -> MetaSchema {
        match self.kind {
            Kind::Exact => MetaSchema::new("string"),
            Kind::Prefix => MetaSchema { description: Some("A prefix, in any case."), ..MetaSchema::new("string") },
            Kind::Id => MetaSchema::new_with_format("string", "uuid"),
            Kind::Flag => MetaSchema::new("boolean"),
            Kind::Choice(words, _) => {
                MetaSchema { enum_items: words.iter().map(|&word| word.into()).collect(), ..MetaSchema::new("string") }
            }
        }
    }
}
