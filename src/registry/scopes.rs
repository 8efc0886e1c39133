//! What a token may do: `<resource>:read` or `<resource>:write`, where `*` is every resource, or `tenants:admin`.

use std::fmt::{self, Display};

/// The API's tags, in lower case and with hyphens.
const RESOURCES: [&str; 19] = [
    "organizations",
    "ledgers",
    "assets",
    "asset-rates",
    "portfolios",
    "segments",
    "account-types",
    "accounts",
    "balances",
    "operation-routes",
    "transaction-routes",
    "transactions",
    "operations",
    "periods",
    "reports",
    "events",
    "webhooks",
    "settings",
    "reconciliation",
];
const ADMIN_WORD: &str = "tenants:admin";
/// Each resource has two bits, one for each verb.
const VERBS: [(&str, u64); 2] = [("read", 0b01), ("write", 0b10)];
/// The lower bit of every resource, including those yet to be added. Multiplying by a verb's bits selects that verb.
const EVERY_RESOURCE: u64 = 0x1555_5555_5555_5555;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Scopes(u64);

impl Scopes {
    pub const TENANT: Self = Self(EVERY_RESOURCE * 0b11);
    pub const ADMIN: Self = Self(1 << 63);

    pub fn of_word(word: &str) -> Option<Self> {
        if word == ADMIN_WORD {
            return Some(Self::ADMIN);
        }
        let (resource, verb) = word.split_once(':')?;
        let resources = if resource == "*" {
            EVERY_RESOURCE
        } else {
            1 << (2 * RESOURCES.iter().position(|known| *known == resource)?)
        };
        let (_, verb_bits) = VERBS.into_iter().find(|(name, _)| *name == verb)?;
        Some(Self(resources * verb_bits))
    }

    /// The scopes that the words name. Unknown words are ignored, since an identity provider's tokens have some.
    pub fn from_words<'a>(words: impl IntoIterator<Item = &'a str>) -> Self {
        Self(words.into_iter().filter_map(Self::of_word).fold(0, |all, one| all | one.0))
    }

    /// The scopes that the words name, all of which must be within these.
    pub fn narrowed_to(self, words: &str) -> Result<Self, String> {
        match words.split_whitespace().find(|word| !Self::of_word(word).is_some_and(|scope| self.allows(scope))) {
            Some(word) => Err(format!("has `{word:.100}`, which is not a scope within `{self}`")),
            None if words.trim().is_empty() => Err("is empty".into()),
            None => Ok(Self::from_words(words.split_whitespace())),
        }
    }

    /// Those of these scopes that are also among the others.
    pub fn within(self, others: Self) -> Self {
        Self(self.0 & others.0)
    }

    pub fn allows(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    /// Every word, the wider first.
    pub fn words() -> impl Iterator<Item = String> {
        let words =
            ["*"].into_iter().chain(RESOURCES).flat_map(|resource| VERBS.map(|(verb, _)| format!("{resource}:{verb}")));
        words.chain([ADMIN_WORD.into()])
    }
}

impl Display for Scopes {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut covered = Self::default();
        let mut words = Vec::new();
        for word in Self::words() {
            let scope = Self::from_words([word.as_str()]);
            if self.allows(scope) && !covered.allows(scope) {
                covered.0 |= scope.0;
                words.push(word);
            }
        }
        out.write_str(&words.join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_gives_only_what_it_names() {
        for held in Scopes::words() {
            for wanted in Scopes::words() {
                let is_wider = held.strip_prefix('*').is_some_and(|verb| wanted.ends_with(verb));
                assert_eq!(
                    Scopes::from_words([&*held]).allows(Scopes::from_words([&*wanted])),
                    held == wanted || is_wider,
                    "{held} for {wanted}"
                );
            }
        }
    }

    #[test]
    fn narrowing_never_widens() {
        let narrowed = |words| Scopes::TENANT.narrowed_to(words).map(|scopes| scopes.to_string()).ok();
        assert_eq!(narrowed("assets:read ledgers:write *:read").as_deref(), Some("*:read ledgers:write"));
        assert_eq!([narrowed("tenants:admin"), narrowed("ledger:read"), narrowed(" ")], [None, None, None]);
    }
}
